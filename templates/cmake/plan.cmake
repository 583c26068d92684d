# Configures the project and lists the commands that would build it. kbuild runs them itself.
set(root "$ENV{KBUILD_ROOT}")
execute_process(COMMAND cmake -G Ninja -S "${root}/project" -B "${root}/build" --log-level=WARNING
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ninja -C "${root}/build" -t compdb -x
                OUTPUT_VARIABLE commands COMMAND_ERROR_IS_FATAL ANY)
# Without a sandbox, each command gets a root folder of its own.
if(root)
  string(REPLACE "${root}" "" commands "${commands}")
endif()
file(WRITE "${root}/build/commands.json" "${commands}")
