// One thread's part of a run of elements that a group of threads holds in registers.
#pragma once

#include <algorithm>

#include <ptxkit/builders.h>

namespace ptxkit::kernels {

struct ShareShape {
  int group;    // threads
  int vectors;  // in each; together they hold the whole run
  int width;    // elements in a vector
};

// The run may start and end anywhere. Its aligned middle is dealt out in vectors, and the loose elements
// before and after that are dealt out singly, so that every access but those is whole and coalesced.
template <class T>
class RowShare {
 public:
  RowShare(Global<const T> start, Val<u32> length, Val<u32> rank, ShareShape shape)
      : shape_(shape),
        start_(start),
        length_(length),
        rank_(rank),
        head_(min(((0 - cast<u32>(start.bits())) & (alignment() - 1)) / sizeof(T), length)),
        whole_vectors_((length - head_) / shape.width),
        first_(fma(rank, shape.width, head_)),
        vectors_ahead_(bit_cast<s32>(whole_vectors_ - rank)) {}

  // The thread's elements, with `padding` in the places that lie outside the run.
  Tile<Val<T>> load(T padding) const {
    const Global mine = start_ + first_;
    const Tile middle = flatten(Tile(shape_.vectors, [&](int v) {
      return load_vector_if(has_vector(v), mine + offset_of(v), shape_.width, padding);
    }));
    return Tile(middle.size() + loose_count(), [&](int i) {
      if (i < middle.size()) return middle[i];
      const Val index = loose_index(i - middle.size());
      return load_if(index < length_, start_ + index, padding);
    });
  }

  // Writes what `load` gave, or a function of it, to the same places from `to` on, however that is aligned.
  void store(Global<T> to, const Tile<Val<T>>& values) const {
    const Global mine = to + first_;
    const auto store_middle = [&](int width) {
      for (int v = 0; v < shape_.vectors; ++v) {
        const Val is_wanted = has_vector(v);
        for (int i = 0; i < shape_.width; i += width) {
          store_vector_if(is_wanted, mine + offset_of(v) + i, values.slice(v * shape_.width + i, width));
        }
      }
    };
    if (shape_.width == 1) return store_middle(1);
    const Val is_aligned = (cast<u32>(mine.bits()) & (shape_.width * sizeof(T) - 1)) == 0;
    to.builder().if_(is_aligned, [&] { store_middle(shape_.width); }).else_([&] { store_middle(1); });
    for (int j = 0; j < loose_count(); ++j) {
      const Val index = loose_index(j);
      store_if(index < length_, to + index, values[shape_.vectors * shape_.width + j]);
    }
  }

 private:
  // Where the middle starts, in bytes: on a cache line, if the group has a thread for each element before
  // one.
  [[nodiscard]] int alignment() const {
    if (shape_.width == 1) return sizeof(T);
    return std::clamp<int>(shape_.group / 2 * sizeof(T), shape_.width * sizeof(T), 128);
  }

  [[nodiscard]] int loose_count() const {
    const int most = alignment() / static_cast<int>(sizeof(T)) - 1 + shape_.width - 1;
    return (most + shape_.group - 1) / shape_.group;
  }

  Val<u32> loose_index(int j) const {
    const Val nth = j == 0 ? rank_ : rank_ + j * shape_.group;
    const Val is_in_head = nth < head_;
    return select(is_in_head, nth, fma(whole_vectors_, shape_.width, nth));
  }

  [[nodiscard]] s64 offset_of(int v) const { return s64{v} * shape_.group * shape_.width; }
  Val<bool> has_vector(int v) const { return vectors_ahead_ > v * shape_.group; }

  ShareShape shape_;
  Global<const T> start_;
  Val<u32> length_;
  Val<u32> rank_;
  Val<u32> head_;  // loose elements before the middle
  Val<u32> whole_vectors_;
  Val<u32> first_;  // the index of this thread's first vector
  Val<s32> vectors_ahead_;
};

}  // namespace ptxkit::kernels
