# Writes OUTPUT, a C++ source that holds a hash of FILES.

set(hashes "")
foreach(file IN LISTS FILES)
  file(SHA256 "${file}" hash)
  string(APPEND hashes "${hash}")
endforeach()
string(SHA256 digest "${hashes}")

file(WRITE "${OUTPUT}" "#include \"support/resources.hpp\"

std::string_view kbuild::speedups_digest() { return \"${digest}\"; }
")
