#include "session/pyproject.hpp"

#include "generate/render.hpp"
#include "session/output_file.hpp"
#include "support/resources.hpp"
#include "tree/recorded_folder.hpp"
#include "tree/variant_record.hpp"

namespace kbuild {
namespace {

constexpr const char* settings_path = ".kbuild/backend.json";

// These stay in the user's folder for later releases to take, so they are options and no
// BuildRequest.
Strings identity_arguments(const PyprojectRequest& request) {
  Strings arguments =
      request.unique_id.empty() ? Strings{} : Strings{"--unique-id", request.unique_id};
  if (request.git) {
    append(arguments, {"--kernel-sha", request.git->commit});
    append(arguments, request.git->dirty ? Strings{"--kernel-dirty"} : Strings{});
  }
  return arguments;
}

RecordedFolder recorded(const fs::path& target) {
  return RecordedFolder(target, fs::path(".kbuild") / written_record_file);
}

FileSet render_files(const PyprojectRequest& request) {
  const Project project = load_project(request.project);
  const Spec& spec = project.spec;
  if (spec.framework == Framework::library) {
    throw Error("a [library] has no Python package to install", {.hint = "use `kbuild build`"});
  }
  if (spec.is_extension()) {
    throw Error(
        "a [torch-extension] is installed from its wheels",
        {.hint = "run `kbuild build --for-python python3`, then `kbuild package --wheels`"});
  }
  const fs::path& target = request.target;
  const Json settings{{"kbuild", fs::read_symlink("/proc/self/exe")},
                      {"project", fs::relative(project.root, fs::absolute(target))},
                      {"package", package_folder(spec)},
                      {"module", spec.module},
                      {"version", spec.version},
                      {"arguments", identity_arguments(request)}};
  return {
      {"pyproject.toml", Blob(render("pyproject/pyproject.toml.in",
                                     {{"name", spec.name}, {"version", spec.version}}))},
      {".kbuild/kbuild_backend.py",
       Blob(std::string(resource("templates/pyproject/kbuild_backend.py")))},
      {".kbuild/kbuild_installer.py", Blob(std::string(resource("python/kbuild/_installer.py")))},
      {".kbuild/editable_finder.py",
       Blob(std::string(resource("templates/python/editable_finder.py")))},
      {".kbuild/zip_package.py", Blob(std::string(resource("templates/python/zip_package.py")))},
      {settings_path, Blob(to_text(settings))}};
}

}  // namespace

FileSet create_pyproject(const PyprojectRequest& request, bool replace) {
  const FileSet files = render_files(request);
  write_new_files(files, request.target, replace, "--force");
  WrittenFiles written;
  written.add(files);
  recorded(request.target).record(written);
  return files;
}

WrittenFiles written_for_pip(const PyprojectRequest& request) {
  const fs::path& target = request.target;
  WrittenFiles written = recorded(target).written();
  // Release 0.1.0 kept no record. What can be written again to the byte is no loss.
  if (written == WrittenFiles{} && fs::exists(target / settings_path) &&
      !spec_files_in(request.project).empty()) {
    written.add(render_files(request));
  }
  const fs::path built = ".kbuild/build";
  for (const fs::path& folder : folder_entries(target / built)) {
    written.add_under(built / folder.filename(),
                      written_in_variant(folder).value_or(WrittenFiles{}));
  }
  written.add_under(built, RecordedFolder(target / built).written());
  for (const fs::path& folder : {built, built.parent_path()}) {
    if (const fs::path record = folder / written_record_file;
        fs::is_regular_file(target / record)) {
      written.add(record, Digest::of_file(target / record).hex());
    }
  }
  return written;
}

}  // namespace kbuild
