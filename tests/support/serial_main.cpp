#include "support/catch.hpp"

int main(int argc, char** argv) { return testing::run_catch(argc, argv); }
