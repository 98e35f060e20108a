ptxkit_add_example(ising)
