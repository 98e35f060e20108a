ptxkit_add_python_test(example_files test_files.py SPELLING_EXAMPLE=$<TARGET_FILE:spelling_example>
  GC_REGIONS_EXAMPLE=$<TARGET_FILE:gc_regions_example>)
