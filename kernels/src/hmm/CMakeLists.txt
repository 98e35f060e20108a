ptxkit_add_family(plan.cc reference.cc team_kernels.cc tiled_kernels.cc)
