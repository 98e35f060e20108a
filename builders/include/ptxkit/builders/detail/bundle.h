// What collectives move as one: a value, or a tuple or a tile of such. The core sees a flat list.
#pragma once

#include <tuple>

#include <absl/functional/function_ref.h>

#include <ptxkit/builders/tile.h>

namespace ptxkit::detail {

template <class B>
struct BundleOf {};

template <class B>
using Bundled = typename BundleOf<std::remove_cvref_t<B>>::Result;

template <class B>
concept Bundle = requires { typename Bundled<B>; };

template <Bundle B>
Bundled<B> freeze(Here here, B&& bundle) {
  return BundleOf<std::remove_cvref_t<B>>::freeze(here, std::forward<B>(bundle));
}

// `freeze` makes `Val`s of everything. `rebuild` takes the sizes of tiles from `like`, and advances `next`.
template <Value V>
struct BundleOf<V> {
  using Result = Val<ElementOf<V>>;
  template <Value Source>
  static Result freeze(Here here, Source&& value) {
    return wrap<ElementOf<V>>(snapshot(here, Core::read(std::forward<Source>(value))));
  }
  static void append(const Result& value, Raws& out) { out.push_back(Core::read(value)); }
  static Result rebuild(const Result& /*like*/, const Raw*& next) { return wrap<ElementOf<V>>(*next++); }
};

template <Scalar T>
struct BundleOf<T> {
  using Result = Val<T>;
  static Result freeze(Here here, T value) { return {value, here}; }
};

template <Bundle... Parts>
struct BundleOf<std::tuple<Parts...>> {
  using Result = std::tuple<Bundled<Parts>...>;
  static Result freeze(Here here, const std::tuple<Parts...>& tuple) {
    return std::apply([&](const Parts&... parts) { return Result{detail::freeze(here, parts)...}; }, tuple);
  }
  static void append(const Result& tuple, Raws& out) {
    std::apply([&](const auto&... parts) { (BundleOf<Bundled<Parts>>::append(parts, out), ...); }, tuple);
  }
  static Result rebuild(const Result& like, const Raw*& next) {
    return std::apply(
        [&](const auto&... parts) { return Result{BundleOf<Bundled<Parts>>::rebuild(parts, next)...}; },
        like);
  }
};

template <Bundle Item>
struct BundleOf<Tile<Item>> {
  using Result = Tile<Bundled<Item>>;
  static Result freeze(Here here, const Tile<Item>& tile) {
    return tile.map([&](const Item& item) { return detail::freeze(here, item); });
  }
  static void append(const Result& tile, Raws& out) {
    for (const Bundled<Item>& item : tile) BundleOf<Bundled<Item>>::append(item, out);
  }
  static Result rebuild(const Result& like, const Raw*& next) {
    return like.map([&](const Bundled<Item>& item) { return BundleOf<Bundled<Item>>::rebuild(item, next); });
  }
};

using Combine = absl::FunctionRef<Raws(const Raws&, const Raws&)>;

// A bundle on its way through the core.
template <class Frozen>
class Flat {
 public:
  template <Bundle B>
  Flat(Here here, B&& bundle) : here_(here), like_(freeze(here, std::forward<B>(bundle))) {
    BundleOf<Frozen>::append(like_, raws_);
  }

  [[nodiscard]] const Raws& raws() const { return raws_; }

  [[nodiscard]] Frozen rebuild(const Raws& raws) const {
    const Raw* next = raws.data();
    return BundleOf<Frozen>::rebuild(like_, next);
  }

  // Another bundle of this type, whose tiles must also be of the same sizes.
  [[nodiscard]] Raws flatten(const Frozen& other) const {
    Raws raws;
    BundleOf<Frozen>::append(other, raws);
    const int size = static_cast<int>(raws_.size());
    if (raws.size() == raws_.size()) return raws;
    common_tile_size(here_, size, static_cast<int>(raws.size()));
    return raws_;
  }

  // `combine`, on flat lists.
  template <class Function>
  [[nodiscard]] auto lower(Function& combine) const {
    return
        [this, &combine](const Raws& a, const Raws& b) { return flatten(combine(rebuild(a), rebuild(b))); };
  }

 private:
  Here here_;
  Frozen like_;
  Raws raws_;
};

template <Bundle B>
Flat(Here, B&&) -> Flat<Bundled<B>>;

// Takes two of `B` and gives one.
template <class Function, class B>
concept Combiner = std::is_invocable_r_v<Bundled<B>, Function&, Bundled<B>, Bundled<B>>;

}  // namespace ptxkit::detail
