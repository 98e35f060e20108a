// Functions that are called on the device. An ordinary C++ helper is inlined, which is usually better; these
// are for recursion, and for large code that is used in many places.
//
//   const DeviceFunction<Val<u32>(Val<u32>)> gcd_with_12("gcd_with_12");
//   gcd_with_12.define([&](Val<u32> n) { ... return result; });
//   out[i] = gcd_with_12(x[i]);
#pragma once

#include <optional>

#include <absl/functional/function_ref.h>

#include <ptxkit/builders/pointer.h>

namespace ptxkit {
namespace detail {

Raw declare_function(Here here, std::string_view name, std::optional<Type> result,
                     std::initializer_list<Type> parameters);
void define_function(Here here, Raw function,
                     absl::FunctionRef<std::optional<Raw>(std::span<const Raw>)> body);
Raw call_function(Here here, Raw function, std::initializer_list<Raw> arguments);

// Arguments and results travel as one number each.
template <class P>
struct Transport;
template <Scalar T>
struct Transport<Val<T>> {
  static constexpr Type kType = kTypeOf<T>;
  static Raw send(const Val<T>& value) { return Core::read(value); }
  static Val<T> receive(Raw raw) { return wrap<T>(raw); }
};
template <Pointer P>
struct Transport<P> {
  static constexpr Type kType = kTypeOf<typename P::Bits>;
  static Raw send(const P& pointer) { return Core::read(pointer.bits(last_place())); }
  static P receive(Raw raw) { return P::from_bits(wrap<typename P::Bits>(raw)); }
};
template <>
struct Transport<void> {
  static constexpr std::optional<Type> kType = std::nullopt;
  static void receive(Raw /*nothing*/) {}
};

}  // namespace detail

template <class Signature>
class DeviceFunction;

// Parameters and the result are `Val`s or pointers; the result may be void. It belongs to the kernel in whose
// builder function it is declared, and can be called from then on, in its own body too.
template <class Result, class... Params>
class DeviceFunction<Result(Params...)> {
 public:
  explicit DeviceFunction(std::string_view name, Here here = {})
      : id_(detail::declare_function(here, name, detail::Transport<Result>::kType,
                                     {detail::Transport<Params>::kType...})) {}

  // `body` uses its parameters, and no value of the kernel. If it has a result, it cannot `k.return_`.
  template <class Body>
    requires std::is_invocable_r_v<Result, Body, Params...>
  void define(Body&& body, Here here = {}) const {
    detail::define_function(here, id_, [&](std::span<const detail::Raw> raws) {
      return run(body, raws, std::index_sequence_for<Params...>{});
    });
  }

  Result operator()(Params... arguments, Here here = {}) const {
    return detail::Transport<Result>::receive(
        detail::call_function(here, id_, {detail::Transport<Params>::send(arguments)...}));
  }

 private:
  template <class Body, std::size_t... kIndex>
  static std::optional<detail::Raw> run(Body& body, [[maybe_unused]] std::span<const detail::Raw> raws,
                                        std::index_sequence<kIndex...> /*indices*/) {
    if constexpr (std::is_void_v<Result>) {
      body(detail::Transport<Params>::receive(raws[kIndex])...);
      return std::nullopt;
    } else {
      return detail::Transport<Result>::send(body(detail::Transport<Params>::receive(raws[kIndex])...));
    }
  }

  detail::Raw id_;
};

}  // namespace ptxkit
