#include "app/cli/command_line.hpp"

int main(int argc, char** argv) {
    return vpn::app::run_command_line({argc > 0 ? argv + 1 : argv, argv + argc});
}
