// A matrix of weights whose rows stay in a file until they are read. It is a view, and cheap to cut and to join.
#pragma once

#include "core/integer.h"
#include "graph/constant.h"
#include "ops/encodings.h"

namespace dunnock {

class StoredMatrix {
 public:
  StoredMatrix() = default;
  // `bytes` lies in `file`, and holds whole rows.
  StoredMatrix(Encoding encoding, int64_t columns, const FileBytes& file, std::string_view bytes);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  Encoding stored() const { return stored_; }
  Encoding encoding() const { return encoding_; }  // What it stands for, which may be coarser.
  int64_t row_bytes() const { return bytes_of(stored_, columns_); }
  Digest identity() const { return identity_.then(stored_, encoding_, columns_); }

  StoredMatrix part(Range rows) const;
  bool can_append(const StoredMatrix& other) const;
  void append(const StoredMatrix& other);
  // In each head of so many rows, the even ones go first and then the odd ones. For a matrix as it was constructed.
  StoredMatrix deinterleaved(int64_t head_size) const;
  // Floats become Q4_0 or Q8_0 as they are read, if their rows are whole blocks.
  StoredMatrix narrowed(Encoding encoding) const;

  // As they are stored. Nothing of the file stays resident.
  void read(Range rows, std::byte* out) const;
  // `room` has row_bytes().
  void decode(int64_t row, float* out, std::byte* room) const;
  // All of it as float32, in this shape.
  ConstantPtr decoded(const Shape& shape) const;

 private:
  struct Run {
    FileBytes file;
    std::string_view bytes;  // Of the whole tensor.
    Range rows;
    int64_t head_size = 0;  // If it is deinterleaved.
  };

  StoredMatrix with_no_rows() const;
  void add(const Run& run);
  template <class Visit>
  void for_runs(Range rows, Visit visit) const;

  Encoding stored_ = Encoding::f32;
  Encoding encoding_ = Encoding::f32;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  std::vector<Run> runs_;
  Digest identity_;
};

}  // namespace dunnock
