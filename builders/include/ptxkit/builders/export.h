// Names the kernels that `ptxkit_add_kernels()` turns into PTX at build time.
//
//   PTXKIT_EXPORT(saxpy, saxpy);
//   PTXKIT_EXPORT(transpose_f16, transpose<f16, 32>);
//   PTXKIT_EXPORT(clear, [](KernelBuilder& k, Global<f32> x) { x[k.thread_id().x] = 0.0f; });
#pragma once

#include <ptxkit/builders/build.h>
#include <ptxkit/ptxir/detail/exports.h>

// At namespace scope. `name` becomes that of the kernel and of its handle; the
// rest is anything that `build` takes as a builder function. In a program that
// is not a generator, it builds nothing.
#define PTXKIT_EXPORT(name, ...)                                                                         \
  static const ::ptxkit::detail::Export ptxkit_export_##name(#name, [](::ptxkit::Target ptxkit_target) { \
    return ::ptxkit::detail::with_host_types(::ptxkit::build(#name, __VA_ARGS__, ptxkit_target));        \
  })
