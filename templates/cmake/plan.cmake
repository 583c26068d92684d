# Configures the project and lists the commands that would build it. kbuild runs them itself.
execute_process(COMMAND cmake -G Ninja -S /project -B /build --log-level=WARNING
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ninja -C /build -t compdb -x
                OUTPUT_FILE /build/commands.json COMMAND_ERROR_IS_FATAL ANY)
