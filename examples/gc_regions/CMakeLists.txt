ptxkit_add_example(gc_regions)
target_sources(gc_regions_example PRIVATE fasta.cc)
