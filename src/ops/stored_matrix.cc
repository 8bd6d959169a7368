#include "ops/stored_matrix.h"

#include "core/element.h"

namespace dunnock {

StoredMatrix::StoredMatrix(Encoding encoding, int64_t columns, const FileBytes& file, std::string_view bytes)
    : stored_(encoding), encoding_(encoding), columns_(columns) {
  add({file, bytes, {0, std::ssize(bytes) / row_bytes()}});
}

StoredMatrix StoredMatrix::with_no_rows() const {
  StoredMatrix result;
  std::tie(result.stored_, result.encoding_, result.columns_) = std::tuple(stored_, encoding_, columns_);
  return result;
}

void StoredMatrix::add(const Run& run) {
  runs_.push_back(run);
  rows_ += run.rows.size();
  identity_ = identity_.then(run.file.identity_of(run.bytes), run.rows.begin, run.rows.end, run.head_size);
}

template <class Visit>
void StoredMatrix::for_runs(Range rows, Visit visit) const {
  for (auto run = runs_.begin(); run != runs_.end() && rows.end > 0; ++run) {
    const int64_t size = run->rows.size();
    if (rows.begin < size) visit(*run, Range{run->rows.begin + rows.begin, run->rows.begin + std::min(rows.end, size)});
    rows = {std::max<int64_t>(rows.begin - size, 0), rows.end - size};
  }
}

StoredMatrix StoredMatrix::part(Range rows) const {
  StoredMatrix result = with_no_rows();
  for_runs(rows, [&](const Run& run, Range own) { result.add({run.file, run.bytes, own, run.head_size}); });
  return result;
}

StoredMatrix StoredMatrix::deinterleaved(int64_t head_size) const {
  StoredMatrix result = with_no_rows();
  result.add({runs_[0].file, runs_[0].bytes, runs_[0].rows, head_size});
  return result;
}

bool StoredMatrix::can_append(const StoredMatrix& other) const {
  return stored_ == other.stored_ && encoding_ == other.encoding_ && columns_ == other.columns_;
}

void StoredMatrix::append(const StoredMatrix& other) {
  for (const Run& run : other.runs_) add(run);
}

StoredMatrix StoredMatrix::narrowed(Encoding encoding) const {
  StoredMatrix result = *this;
  if (!is_coded(stored_) && is_coded(encoding) && columns_ % CodeBlock::kSize == 0) result.encoding_ = encoding;
  return result;
}

void StoredMatrix::read(Range rows, std::byte* out) const {
  for_runs(rows, [&](const Run& run, Range own) {
    const int64_t half = run.head_size / 2;
    const int64_t step = half > 0 ? 1 : own.size();
    for (int64_t row = own.begin; row < own.end; row += step, out += step * row_bytes()) {
      const int64_t source = half > 0 ? row - row % run.head_size + row % half * 2 + row / half % 2 : row;
      run.file.read(run.bytes.substr(source * row_bytes(), step * row_bytes()), out);
    }
  });
}

void StoredMatrix::decode(int64_t row, float* out, std::byte* room) const {
  read({row, row + 1}, room);
  const auto widen = [&]<class T>(T) {
    std::transform(reinterpret_cast<const T*>(room), reinterpret_cast<const T*>(room) + columns_, out,
                   [](T x) { return static_cast<float>(x); });
  };
  if (!is_coded(encoding_))
    return stored_ == Encoding::f32 ? widen(0.0f) : stored_ == Encoding::f16 ? widen(Half()) : widen(BFloat16());
  CodeBlock blocks[8];
  const int64_t unit = std::max(info_of(stored_).weights, CodeBlock::kSize);
  for (int64_t first = 0; first < columns_; first += unit) {
    unpack(stored_, room + bytes_of(stored_, first), encoding_, std::span(blocks, unit / CodeBlock::kSize));
    for (int64_t i = 0; i < unit; ++i) out[first + i] = blocks[i / CodeBlock::kSize].weight(i % CodeBlock::kSize);
  }
}

ConstantPtr StoredMatrix::decoded(const Shape& shape) const {
  const TensorType type = {DType::f32, shape};
  return std::make_shared<Constant>(type, identity().then(shape), [type, matrix = *this] {
    Tensor all(type);
    const Tensor room({DType::u8, {matrix.row_bytes()}});
    for (int64_t row = 0; row < matrix.rows(); ++row)
      matrix.decode(row, &all.values<float>()[row * matrix.columns()], room.data());
    return all;
  });
}

}  // namespace dunnock
