#include "backends/staging.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace mambacheck {
namespace {

constexpr std::byte kPoison{0xff};  // a NaN in every float type

// Calls visit(byte in the compact tensor, byte in the image, bytes) for each run of elements.
template <class Visit>
void for_each_run(const Arrangement& a, Visit visit) {
  const Index count = element_count(a.shape), run = a.dense ? count : 1;
  for (Index flat = 0; flat < count; flat += run)
    visit(flat * a.width(), a.position(flat) * a.width(), run * a.width());
}

Span slab_of(const Arrangement& a, Index index) {
  return {(a.before + index * a.pitch) * a.width(), a.slab * a.width()};
}

std::shared_ptr<void> reserve(Memory& memory, const Arrangement& a) {
  std::vector<Span> slabs(a.slabs);
  for (Index i = 0; i < a.slabs; ++i) slabs[i] = slab_of(a, i);
  return memory.reserve(a.bytes(), slabs);
}

}  // namespace

void StagingBuffer::prepare(const Arrangement& a) {
  content_.reset();
  if (arrangement_ != a) {
    arrangement_.reset();
    buffer_.reset();
    buffer_ = a.reserved ? reserve(memory_, a) : memory_.allocate(a.bytes());
    arrangement_ = a;
  }
  image_.assign(a.slabs * a.slab * a.width(), kPoison);
}

std::byte* StagingBuffer::slab(Index index) const {
  return static_cast<std::byte*>(buffer_.get()) + slab_of(*arrangement_, index).offset;
}

void* StagingBuffer::upload() {
  const std::size_t bytes = image_.size() / arrangement_->slabs;
  for (Index i = 0; i < arrangement_->slabs; ++i)
    memory_.upload(slab(i), {&image_[i * bytes], bytes});
  return buffer_.get();
}

std::vector<std::byte> StagingBuffer::download() {
  std::vector<std::byte> now(image_.size());
  const std::size_t bytes = now.size() / arrangement_->slabs;
  for (Index i = 0; i < arrangement_->slabs; ++i)
    memory_.download({&now[i * bytes], bytes}, slab(i));
  return now;
}

void* StagingBuffer::hold(const Arrangement& arrangement, const Tensor& input) {
  if (content_ && content_->bytes().data() == input.bytes().data() && arrangement_ == arrangement)
    return buffer_.get();
  prepare(arrangement);
  for_each_run(arrangement, [&](std::size_t from, std::size_t to, std::size_t bytes) {
    std::copy_n(&input.bytes()[from], bytes, &image_[to]);
  });
  upload();
  content_ = input;
  uses_ = 0;
  return buffer_.get();
}

void* StagingBuffer::poisoned(const Arrangement& arrangement) {
  prepare(arrangement);
  return upload();
}

void StagingBuffer::check_unchanged() {
  // Weights that serve many steps are read back ever more rarely. A change to them would last.
  if (!std::has_single_bit(++uses_)) return;
  std::optional<Tensor> content = std::exchange(content_, std::nullopt);
  require_intact(download());
  content_ = std::move(content);
}

Tensor StagingBuffer::fetch() {
  content_.reset();
  std::vector<std::byte> now = download();
  Tensor result(arrangement_->type, arrangement_->shape);
  for_each_run(*arrangement_, [&](std::size_t to, std::size_t from, std::size_t bytes) {
    std::copy_n(&now[from], bytes, &result.bytes()[to]);
    std::copy_n(&image_[from], bytes, &now[from]);
  });
  require_intact(now);
  return result;
}

void StagingBuffer::require_intact(const std::vector<std::byte>& now) const {
  if (std::memcmp(now.data(), image_.data(), now.size()) == 0) return;
  const Arrangement& a = *arrangement_;
  const auto at = static_cast<Index>(
      (std::mismatch(now.begin(), now.end(), image_.begin()).first - now.begin()) / a.width());
  const Index count = element_count(a.shape),
              last = count > 0 ? a.position(count - 1) : a.margin - 1;
  std::string where = "between its elements";
  if (at < a.margin) where = fmt::format("from {} before its first element", a.margin - at);
  if (at > last) where = fmt::format("from {} after its last element", at - last);
  for (Index flat = 0; flat < count; ++flat) {
    if (a.position(flat) == at)
      throw BackendFailure(fmt::format("it changed the input '{}', from element {}", name_, flat));
  }
  throw BackendFailure(
      fmt::format("it wrote outside the tensor '{}' {}, {}", name_, to_string(a.shape), where));
}

}  // namespace mambacheck
