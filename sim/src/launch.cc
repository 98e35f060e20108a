// Sets a launch up, and puts its instructions and memory into words for findings.
#include <ptxkit/ptxir/detail/text.h>

#include "machine.h"

namespace ptxkit {
namespace {

using detail::concat;

// The statement that `text` starts with, on one line.
std::string statement_text(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  std::string line;
  for (const char c : text.substr(0, text.find(';'))) {
    if (line.size() == kLongest) return line + "...";
    if (c > ' ') {
      line += c;
    } else if (!line.empty() && line.back() != ' ') {
      line += ' ';
    }
  }
  return line + ";";
}

}  // namespace

namespace sim {

CodeLocation Program::locate(const Instruction& instruction) const {
  const auto index = static_cast<u32>(&instruction - code.data());
  const Routine& routine = *std::prev(std::ranges::upper_bound(routines, index, {}, &Routine::entry));
  const detail::TextPosition position = instruction.statement->position;
  CodeLocation location{routine.function->name, origin, static_cast<int>(position.line)};
  if (position.line == 0 || position.line > line_starts.size()) {
    location.ptx_line = static_cast<int>(routine.function->position.line);
    location.instruction = concat("(the start or the end of ", routine.function->name, ")");
  } else {
    const std::size_t start = line_starts[position.line - 1] + std::max(position.column, 1U) - 1;
    location.instruction = statement_text(std::string_view(text).substr(std::min(start, text.size())));
  }

  constexpr std::size_t kMaxFrames = 64;
  for (u32 id = source_lines[index]; id != detail::kNone && location.source.size() < kMaxFrames;) {
    const detail::SourceLine& line = ir().source_lines[id];
    const auto file = std::ranges::find(ir().source_files, line.file, &detail::SourceFile::number);
    if (line.line != 0 && file != ir().source_files.end()) {
      location.source.push_back({file->path, static_cast<int>(line.line), static_cast<int>(line.column)});
    }
    if (line.inlined_at == id) break;
    id = line.inlined_at;
  }
  return location;
}

Launch::Launch(const Environment& its_device, const Program& its_program, const LaunchShape& its_shape,
               std::span<const void* const> arguments)
    : device(its_device),
      program(its_program),
      shape(its_shape),
      shared(program.shared),
      parameter_bytes(allocate_bytes(program.parameters.storage_size())) {
  kernel = program.kernel().function->name;
  grid = shape.grid;
  block = shape.block;
  cluster = shape.cluster.value_or(Dim3{});
  clusters = {grid.x / cluster.x, grid.y / cluster.y, grid.z / cluster.z};
  code = program.code;
  ptx = program.text;
  shared.add("dynamic shared memory", shape.dynamic_shared_bytes, program.dynamic_shared_alignment,
             kSharedPacking);

  parameters.layout = &program.parameters;
  parameters.data = parameter_bytes.get();
  parameters.size = program.parameters.storage_size();
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Region& region = program.parameters.regions()[i];
    std::memcpy(parameters.data + region.offset, arguments[i], region.size);
  }
  constants.layout = &program.constant_layout;
  constants.data = program.constant_bytes.get();
  constants.size = program.constant_layout.storage_size();

  thread_ids.resize(round_up(block.count(), kWarpSize) / kWarpSize);
  for (u32 thread = 0; thread < kWarpSize * thread_ids.size(); ++thread) {
    const Dim3 id = point_in(block, thread);
    auto& [x, y, z] = thread_ids[thread / kWarpSize];
    x[thread % kWarpSize] = static_cast<u32>(id.x);
    y[thread % kWarpSize] = static_cast<u32>(id.y);
    z[thread % kWarpSize] = static_cast<u32>(id.z);
  }
}

CodeLocation Launch::locate(const Instruction& instruction) const { return program.locate(instruction); }

Finding::Site Launch::site(std::string action, u64 block_index, u32 thread_index,
                           const Instruction& instruction) const {
  return {std::move(action), point_in(grid, block_index), point_in(block, thread_index), locate(instruction)};
}

std::string Launch::name_of(const Allocation& allocation) const {
  if (!allocation.name.empty()) return allocation.name;
  for (const Region& region : program.parameters.regions()) {
    for (u64 offset = 0; offset + sizeof(u64) <= region.size; offset += sizeof(u64)) {
      const u64 value = *reinterpret_cast<const u64*>(parameters.data + region.offset + offset);
      if (value - allocation.address > allocation.size) continue;
      return concat("the buffer of ", region.size > sizeof(u64) ? concat("byte ", offset, " of ") : "",
                    region.name);
    }
  }
  return concat("the buffer at 0x", absl::Hex(allocation.address));
}

std::string Launch::describe(const Memory& memory, u64 offset) const {
  const auto text = [](u64 byte, const std::string& name, u64 size) {
    return concat("byte ", byte, " of ", name, " (", size, " bytes)");
  };
  if (memory.space == Space::global) {
    return text(offset, name_of(static_cast<const Allocation&>(memory)), memory.size);
  }
  if (memory.space == Space::local) offset %= memory.layout->storage_size();
  const Region* region = memory.layout->at_offset(offset);
  return region != nullptr ? text(offset - region->offset, region->name, region->size) : "padding";
}

void Launch::record_fault(u64 cluster_index, Finding finding) {
  const std::lock_guard lock(mutex);
  has_failed = true;
  if (fault && faulting_cluster < cluster_index) return;
  fault = std::move(finding);
  faulting_cluster = cluster_index;
}

}  // namespace sim
}  // namespace ptxkit
