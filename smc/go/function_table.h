// The table of functions that Go's runtime needs for itself, and that stripping
// therefore leaves in place.

#ifndef SMCSOCK_SMC_GO_FUNCTION_TABLE_H_
#define SMCSOCK_SMC_GO_FUNCTION_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "smc/go/image.h"

namespace smcsock::go {

class FunctionTable {
 public:
  struct Function {
    uint64_t address;
    Code code;  // With the padding that follows it.
    bool is_assembly;
  };

  // Null if the program has none in a format that we know.
  static std::optional<FunctionTable> Find(const Image& image);

  size_t size() const { return size_; }
  // Null if the entry is damaged.
  std::optional<Function> Get(size_t index) const;
  bool HasFunction(std::string_view name) const;

  uint64_t text_address() const { return text_address_; }
  Code text() const { return text_; }

 private:
  struct Module;
  static std::optional<FunctionTable> Open(const Image& image,
                                           const Module& module);

  size_t size_ = 0;
  size_t flags_offset_ = 0;
  uint64_t text_address_ = 0;
  Code text_;
  Code entries_;  // An index, and the records that it points to.
  Code names_;
};

}  // namespace smcsock::go

#endif  // SMCSOCK_SMC_GO_FUNCTION_TABLE_H_
