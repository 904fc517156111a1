#include <mpi.h>

#include <iostream>

#include "support/catch.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  if (testing::run_catch(argc, argv) != 0) {
    // The other ranks may be waiting for this one.
    std::cout.flush();
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  MPI_Finalize();
}
