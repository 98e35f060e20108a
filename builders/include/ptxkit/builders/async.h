// Copies that run beside the thread, the barriers that tell when they are done, and other blocks' shared
// memory.
//
//   copy_async(tile + 4 * t, row + 4 * t, 16);
//   commit_copies();
//   ...                // other work
//   wait_for_copies();
//   k.sync_block();    // now every thread's part is visible to all
#pragma once

#include <optional>

#include <ptxkit/builders/memory.h>

namespace ptxkit {
namespace detail {

void copy_async(Here here, Address to, Address from, int bytes, std::optional<Raw> valid_bytes);
void copy_bulk(Here here, Address to, Address from, Raw bytes, Address barrier);
void store_async(Here here, Address to, Raw value, Address barrier);
Address in_block(Here here, Address address, Raw rank);

template <class P, Space kSpace>
concept PointerInto = Pointer<P> && PointerOf<P>::kSpace == kSpace;

template <class To, class From>
concept GlobalToShared = Writable<To> && PointerInto<To, Space::shared> && PointerInto<From, Space::global> &&
                         std::same_as<ElementOf<To>, ElementOf<From>>;

}  // namespace detail

// Starts to copy 4, 8 or 16 bytes, which both pointers are aligned to. Needs sm_80.
template <class To, class From>
  requires detail::GlobalToShared<To, From>
void copy_async(const To& to, const From& from, int bytes, Here here = {}) {
  detail::copy_async(here, detail::Core::address(to), detail::Core::address(from), bytes, std::nullopt);
}

// The same, but it reads only the first `valid_bytes`, and writes zeros for the rest.
template <class To, class From>
  requires detail::GlobalToShared<To, From>
void copy_async(const To& to, const From& from, int bytes, detail::Amount valid_bytes) {
  detail::copy_async(valid_bytes.here, detail::Core::address(to), detail::Core::address(from), bytes,
                     valid_bytes.raw);
}

// Closes a group of the thread's copies.
void commit_copies(Here here = {});

// Waits until all the thread's groups are done, but for the `pending_groups` newest.
void wait_for_copies(int pending_groups = 0, Here here = {});

// The same place in the shared memory of another block of the cluster. That block must have started, and must
// not have finished: a `k.sync_cluster` before and after sees to both. Needs sm_90.
template <detail::PointerInto<detail::Space::shared> P>
ClusterShared<typename P::Pointee> in_block(const P& p, detail::Amount rank) {
  return {detail::Wrap{}, detail::in_block(rank.here, detail::Core::address(p), rank.raw)};
}

// A barrier in shared memory at which threads arrive and wait separately. A phase ends when all the expected
// threads, and all the expected bytes, have arrived; then the next begins. Needs sm_80.
class MBarrier {
 public:
  explicit MBarrier(const Shared<u64>& storage) : address_(detail::Core::address(storage)) {}

  // One thread calls this, and a barrier follows before any other uses it.
  void init(detail::Amount arrivals) const;

  // Orders the thread's earlier accesses before the end of the phase.
  void arrive(Here here = {}) const;

  // Arrives, and makes the phase wait for this many more bytes of `copy_bulk` or `store_async`. Needs sm_90.
  void arrive_expecting(detail::Amount bytes) const;

  // Counts as an arrival once all the thread's `copy_async`s so far are done.
  void arrive_after_copies(Here here = {}) const;

  // Waits for the end of the phase whose number, from 0, has this lowest bit.
  void wait(detail::Amount parity, Scope scope = Scope::block) const;

  // Starts to copy a multiple of 16 bytes between addresses aligned to 16, and counts them here. Needs sm_90.
  template <class To, class From>
    requires detail::GlobalToShared<To, From>
  void copy_bulk(const To& to, const From& from, detail::Amount bytes) const {
    detail::copy_bulk(bytes.here, detail::Core::address(to), detail::Core::address(from), bytes.raw,
                      address_);
  }

  // Stores to the place `to` in block `rank` of the cluster, and counts the bytes at that block's copy of
  // this barrier. Needs sm_90.
  template <class T>
    requires detail::Word<T> || detail::Float<T>
  void store_async(const Shared<T>& to, detail::Amount rank,
                   std::type_identity_t<detail::Arg<T>> value) const {
    const detail::Address place = detail::in_block(rank.here, detail::Core::address(to), rank.raw);
    detail::store_async(rank.here, place, value.raw, detail::in_block(rank.here, address_, rank.raw));
  }

 private:
  detail::Address address_;
};

}  // namespace ptxkit
