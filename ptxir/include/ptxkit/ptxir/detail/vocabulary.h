// The words of PTX: mnemonics, modifiers and special registers. table.h says how they combine.
#pragma once

#include <optional>
#include <string_view>

#include <ptxkit/ptxir/types.h>

// clang-format off
#define PTXKIT_MNEMONICS(X) \
  X(add, "add") X(sub, "sub") X(mul, "mul") X(mad, "mad") X(mul24, "mul24") X(mad24, "mad24") X(sad, "sad") \
  X(div, "div") X(rem, "rem") X(abs, "abs") X(neg, "neg") X(min, "min") X(max, "max") X(popc, "popc") \
  X(clz, "clz") X(bfind, "bfind") X(fns, "fns") X(brev, "brev") X(bfe, "bfe") X(bfi, "bfi") \
  X(szext, "szext") X(bmsk, "bmsk") X(dp4a, "dp4a") X(dp2a, "dp2a") X(addc, "addc") X(subc, "subc") \
  X(madc, "madc") X(testp, "testp") X(copysign, "copysign") X(fma, "fma") X(rcp, "rcp") X(sqrt, "sqrt") \
  X(rsqrt, "rsqrt") X(sin, "sin") X(cos, "cos") X(lg2, "lg2") X(ex2, "ex2") X(tanh, "tanh") X(set, "set") \
  X(setp, "setp") X(selp, "selp") X(slct, "slct") X(and_, "and") X(or_, "or") X(xor_, "xor") X(not_, "not") \
  X(cnot, "cnot") X(lop3, "lop3") X(shf, "shf") X(shl, "shl") X(shr, "shr") X(mov, "mov") X(shfl, "shfl") \
  X(prmt, "prmt") X(ld, "ld") X(ldu, "ldu") X(st, "st") X(st_async, "st.async") X(prefetch, "prefetch") \
  X(prefetchu, "prefetchu") X(applypriority, "applypriority") X(discard, "discard") \
  X(createpolicy, "createpolicy") X(isspacep, "isspacep") X(cvta, "cvta") X(cvt, "cvt") \
  X(cvt_pack, "cvt.pack") X(mapa, "mapa") X(getctarank, "getctarank") X(cp_async, "cp.async") \
  X(cp_async_commit_group, "cp.async.commit_group") X(cp_async_wait_group, "cp.async.wait_group") \
  X(cp_async_wait_all, "cp.async.wait_all") X(cp_async_mbarrier_arrive, "cp.async.mbarrier.arrive") \
  X(cp_async_bulk, "cp.async.bulk") X(cp_async_bulk_commit_group, "cp.async.bulk.commit_group") \
  X(cp_async_bulk_wait_group, "cp.async.bulk.wait_group") \
  X(cp_async_bulk_prefetch, "cp.async.bulk.prefetch") X(cp_reduce_async_bulk, "cp.reduce.async.bulk") \
  X(bra, "bra") X(brx_idx, "brx.idx") X(call, "call") X(ret, "ret") X(exit, "exit") X(bar, "bar") \
  X(barrier, "barrier") X(bar_warp_sync, "bar.warp.sync") X(barrier_cluster, "barrier.cluster") \
  X(membar, "membar") X(fence, "fence") X(atom, "atom") X(red, "red") X(red_async, "red.async") \
  X(vote, "vote") X(match, "match") X(activemask, "activemask") X(redux, "redux") X(elect, "elect") \
  X(griddepcontrol, "griddepcontrol") X(mbarrier_init, "mbarrier.init") X(mbarrier_inval, "mbarrier.inval") \
  X(mbarrier_expect_tx, "mbarrier.expect_tx") X(mbarrier_complete_tx, "mbarrier.complete_tx") \
  X(mbarrier_arrive, "mbarrier.arrive") X(mbarrier_arrive_drop, "mbarrier.arrive_drop") \
  X(mbarrier_test_wait, "mbarrier.test_wait") X(mbarrier_try_wait, "mbarrier.try_wait") \
  X(mbarrier_pending_count, "mbarrier.pending_count") X(wmma_load, "wmma.load") X(wmma_store, "wmma.store") \
  X(wmma_mma, "wmma.mma") X(mma, "mma") X(ldmatrix, "ldmatrix") X(stmatrix, "stmatrix") \
  X(movmatrix, "movmatrix") X(stacksave, "stacksave") X(stackrestore, "stackrestore") X(alloca, "alloca") \
  X(vadd, "vadd") X(vsub, "vsub") X(vabsdiff, "vabsdiff") X(vmin, "vmin") X(vmax, "vmax") X(vshl, "vshl") \
  X(vshr, "vshr") X(vmad, "vmad") X(vset, "vset") X(vadd2, "vadd2") X(vsub2, "vsub2") X(vavrg2, "vavrg2") \
  X(vabsdiff2, "vabsdiff2") X(vmin2, "vmin2") X(vmax2, "vmax2") X(vset2, "vset2") X(vadd4, "vadd4") \
  X(vsub4, "vsub4") X(vavrg4, "vavrg4") X(vabsdiff4, "vabsdiff4") X(vmin4, "vmin4") X(vmax4, "vmax4") \
  X(vset4, "vset4") X(brkpt, "brkpt") X(nanosleep, "nanosleep") X(pmevent, "pmevent") X(trap, "trap")

// In the order of `Type`.
#define PTXKIT_TYPES(X) \
  X(pred, "pred") X(b8, "b8") X(b16, "b16") X(b32, "b32") X(b64, "b64") X(b128, "b128") X(u8, "u8") \
  X(u16, "u16") X(u32, "u32") X(u64, "u64") X(s8, "s8") X(s16, "s16") X(s32, "s32") X(s64, "s64") \
  X(f16, "f16") X(bf16, "bf16") X(f16x2, "f16x2") X(bf16x2, "bf16x2") X(tf32, "tf32") X(f32, "f32") \
  X(f64, "f64") X(e4m3, "e4m3") X(e5m2, "e5m2") X(e4m3x2, "e4m3x2") X(e5m2x2, "e5m2x2") X(u16x2, "u16x2") \
  X(s16x2, "s16x2") X(b1, "b1") X(u2, "u2") X(s2, "s2") X(u4, "u4") X(s4, "s4")

#define PTXKIT_MODIFIERS(X) \
  X(rn, "rn") X(rna, "rna") X(rz, "rz") X(rm, "rm") X(rp, "rp") X(rni, "rni") X(rzi, "rzi") X(rmi, "rmi") \
  X(rpi, "rpi") X(ftz, "ftz") X(noftz, "noftz") X(sat, "sat") X(satfinite, "satfinite") X(relu, "relu") \
  X(oob, "oob") X(approx, "approx") X(full, "full") X(NaN, "NaN") X(xorsign, "xorsign") X(abs, "abs") \
  X(hi, "hi") X(lo, "lo") X(wide, "wide") X(cc, "cc") X(shiftamt, "shiftamt") X(clamp, "clamp") \
  X(wrap, "wrap") X(l, "l") X(r, "r") X(eq, "eq") X(ne, "ne") X(lt, "lt") X(le, "le") X(gt, "gt") \
  X(ge, "ge") X(ls, "ls") X(hs, "hs") X(equ, "equ") X(neu, "neu") X(ltu, "ltu") X(leu, "leu") X(gtu, "gtu") \
  X(geu, "geu") X(num, "num") X(nan, "nan") X(finite, "finite") X(infinite, "infinite") X(number, "number") \
  X(notanumber, "notanumber") X(normal, "normal") X(subnormal, "subnormal") X(and_, "and") X(or_, "or") \
  X(xor_, "xor") X(add, "add") X(inc, "inc") X(dec, "dec") X(min, "min") X(max, "max") X(exch, "exch") \
  X(cas, "cas") X(popc, "popc") X(f4e, "f4e") X(b4e, "b4e") X(rc8, "rc8") X(ecl, "ecl") X(ecr, "ecr") \
  X(rc16, "rc16") X(global, "global") X(shared, "shared") X(shared_cta, "shared::cta") \
  X(shared_cluster, "shared::cluster") X(local, "local") X(const_, "const") X(param, "param") \
  X(param_entry, "param::entry") X(param_func, "param::func") X(to, "to") X(v2, "v2") X(v4, "v4") \
  X(v8, "v8") X(weak, "weak") X(relaxed, "relaxed") X(acquire, "acquire") X(release, "release") \
  X(acq_rel, "acq_rel") X(sc, "sc") X(volatile_, "volatile") X(mmio, "mmio") X(cta, "cta") \
  X(cluster, "cluster") X(gpu, "gpu") X(gl, "gl") X(sys, "sys") X(proxy, "proxy") X(alias, "alias") \
  X(async, "async") X(async_generic, "async::generic") X(tensormap_generic, "tensormap::generic") \
  X(mbarrier_init, "mbarrier_init") X(sync_restrict_shared_cta, "sync_restrict::shared::cta") \
  X(sync_restrict_shared_cluster, "sync_restrict::shared::cluster") X(ca, "ca") X(cg, "cg") X(cs, "cs") \
  X(lu, "lu") X(cv, "cv") X(wb, "wb") X(wt, "wt") X(nc, "nc") X(L1, "L1") X(L2, "L2") \
  X(tensormap, "tensormap") X(L1_evict_normal, "L1::evict_normal") \
  X(L1_evict_unchanged, "L1::evict_unchanged") X(L1_evict_first, "L1::evict_first") \
  X(L1_evict_last, "L1::evict_last") X(L1_no_allocate, "L1::no_allocate") \
  X(L2_evict_normal, "L2::evict_normal") X(L2_evict_unchanged, "L2::evict_unchanged") \
  X(L2_evict_first, "L2::evict_first") X(L2_evict_last, "L2::evict_last") X(L2_cache_hint, "L2::cache_hint") \
  X(L2_64B, "L2::64B") X(L2_128B, "L2::128B") X(L2_256B, "L2::256B") X(fractional, "fractional") \
  X(range, "range") X(cvt, "cvt") X(sync, "sync") X(aligned, "aligned") X(uni, "uni") X(arrive, "arrive") \
  X(wait, "wait") X(red, "red") X(up, "up") X(down, "down") X(bfly, "bfly") X(idx, "idx") X(all, "all") \
  X(any, "any") X(ballot, "ballot") X(launch_dependents, "launch_dependents") X(expect_tx, "expect_tx") \
  X(noComplete, "noComplete") X(parity, "parity") X(noinc, "noinc") \
  X(mbarrier_complete_tx_bytes, "mbarrier::complete_tx::bytes") X(bulk_group, "bulk_group") X(read, "read") \
  X(a, "a") X(b, "b") X(c, "c") X(d, "d") X(row, "row") X(col, "col") X(trans, "trans") X(x1, "x1") \
  X(x2, "x2") X(x4, "x4") X(m8n8, "m8n8") X(m8n8k4, "m8n8k4") X(m8n8k16, "m8n8k16") X(m8n8k32, "m8n8k32") \
  X(m8n8k128, "m8n8k128") X(m16n8k4, "m16n8k4") X(m16n8k8, "m16n8k8") X(m16n8k16, "m16n8k16") \
  X(m16n8k32, "m16n8k32") X(m16n8k64, "m16n8k64") X(m16n8k128, "m16n8k128") X(m16n8k256, "m16n8k256") \
  X(m16n16k8, "m16n16k8") X(m16n16k16, "m16n16k16") X(m8n32k16, "m8n32k16") X(m32n8k16, "m32n8k16") \
  X(po, "po") X(shr7, "shr7") X(shr15, "shr15") X(mask, "mask")

#define PTXKIT_SPECIAL_REGISTERS(X) \
  X(tid_x, "tid.x") X(tid_y, "tid.y") X(tid_z, "tid.z") X(ntid_x, "ntid.x") X(ntid_y, "ntid.y") \
  X(ntid_z, "ntid.z") X(ctaid_x, "ctaid.x") X(ctaid_y, "ctaid.y") X(ctaid_z, "ctaid.z") \
  X(nctaid_x, "nctaid.x") X(nctaid_y, "nctaid.y") X(nctaid_z, "nctaid.z") X(laneid, "laneid") \
  X(warpid, "warpid") X(nwarpid, "nwarpid") X(smid, "smid") X(nsmid, "nsmid") X(gridid, "gridid") \
  X(lanemask_eq, "lanemask_eq") X(lanemask_le, "lanemask_le") X(lanemask_lt, "lanemask_lt") \
  X(lanemask_ge, "lanemask_ge") X(lanemask_gt, "lanemask_gt") X(clock, "clock") X(clock_hi, "clock_hi") \
  X(clock64, "clock64") X(globaltimer, "globaltimer") X(globaltimer_lo, "globaltimer_lo") \
  X(globaltimer_hi, "globaltimer_hi") X(total_smem_size, "total_smem_size") \
  X(aggr_smem_size, "aggr_smem_size") X(dynamic_smem_size, "dynamic_smem_size") \
  X(is_explicit_cluster, "is_explicit_cluster") X(clusterid_x, "clusterid.x") X(clusterid_y, "clusterid.y") \
  X(clusterid_z, "clusterid.z") X(nclusterid_x, "nclusterid.x") X(nclusterid_y, "nclusterid.y") \
  X(nclusterid_z, "nclusterid.z") X(cluster_ctaid_x, "cluster_ctaid.x") \
  X(cluster_ctaid_y, "cluster_ctaid.y") X(cluster_ctaid_z, "cluster_ctaid.z") \
  X(cluster_nctaid_x, "cluster_nctaid.x") X(cluster_nctaid_y, "cluster_nctaid.y") \
  X(cluster_nctaid_z, "cluster_nctaid.z") X(cluster_ctarank, "cluster_ctarank") \
  X(cluster_nctarank, "cluster_nctarank") X(current_graph_exec, "current_graph_exec")
// clang-format on

namespace ptxkit::detail {

#define PTXKIT_ENUMERATOR(name, spelling) name,
enum class Op : u8 { PTXKIT_MNEMONICS(PTXKIT_ENUMERATOR) };

// A word after the mnemonic. Types are such words too, and have the same numbers here as in `Type`.
enum class Mod : u8 { PTXKIT_TYPES(PTXKIT_ENUMERATOR) PTXKIT_MODIFIERS(PTXKIT_ENUMERATOR) };

// The special registers that mean something to the simulator. The others are `Operand::Kind::word`s.
enum class Special : u8 { PTXKIT_SPECIAL_REGISTERS(PTXKIT_ENUMERATOR) };
#undef PTXKIT_ENUMERATOR

#define PTXKIT_SPELLING(name, spelling) spelling,
inline constexpr std::string_view kOpNames[] = {PTXKIT_MNEMONICS(PTXKIT_SPELLING)};
inline constexpr std::string_view kModNames[] = {PTXKIT_TYPES(PTXKIT_SPELLING)
                                                     PTXKIT_MODIFIERS(PTXKIT_SPELLING)};
inline constexpr std::string_view kSpecialNames[] = {PTXKIT_SPECIAL_REGISTERS(PTXKIT_SPELLING)};
#undef PTXKIT_SPELLING

// Spellings have no leading '.' or '%'.
constexpr std::string_view spelling(Op op) { return kOpNames[static_cast<u8>(op)]; }
constexpr std::string_view spelling(Mod mod) { return kModNames[static_cast<u8>(mod)]; }
constexpr std::string_view spelling(Special special) { return kSpecialNames[static_cast<u8>(special)]; }
std::optional<Mod> find_modifier(std::string_view word);
std::optional<Special> find_special(std::string_view word);

// The longest mnemonic that an opcode starts with: `cp.async` for "cp.async.ca.shared.global".
std::optional<Op> find_mnemonic(std::string_view opcode);

constexpr Mod to_mod(Type type) { return static_cast<Mod>(type); }
constexpr bool is_type(Mod mod) { return mod <= Mod::s4; }
constexpr Type to_type(Mod mod) { return static_cast<Type>(mod); }
static_assert(to_mod(Type::s4) == Mod::s4 && to_mod(Type::f64) == Mod::f64);

constexpr bool is_bits(Type type) { return type >= Type::b8 && type <= Type::b128; }
constexpr bool is_unsigned(Type type) { return type >= Type::u8 && type <= Type::u64; }
constexpr bool is_signed(Type type) { return type >= Type::s8 && type <= Type::s64; }
constexpr bool is_integer(Type type) { return is_unsigned(type) || is_signed(type); }
constexpr bool is_float(Type type) { return type >= Type::f16 && type <= Type::e5m2x2; }

Type type_of(Special special);

// Whether PTX keeps this name for itself: a special register with its '%', `WARP_SZ`, and the like.
bool is_reserved_name(std::string_view name);

}  // namespace ptxkit::detail
