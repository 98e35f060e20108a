ptxkit_add_family(kernels.cc plan.cc reference.cc)
