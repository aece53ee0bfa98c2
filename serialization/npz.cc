// numpy's .npz: a zip of NAME.npy members, stored or deflated.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "npuref/base/buffer.h"
#include "npuref/base/status.h"
#include "npuref/base/tensor_view.h"
#include "npuref/serialization/file_kind.h"
#include "npuref/serialization/file_notes.h"
#include "npuref/serialization/io/checksum.h"
#include "npuref/serialization/io/mapped_file.h"
#include "npuref/serialization/npy.h"
#include "npuref/serialization/tensor_file.h"
#include "zlib.h"

namespace npuref {
namespace {

constexpr std::string_view kLocal = "PK\x03\x04";
constexpr std::string_view kCentral = "PK\x01\x02";
constexpr std::string_view kEnd = "PK\x05\x06";
constexpr std::string_view kEnd64 = "PK\x06\x06";
constexpr std::string_view kLocator64 = "PK\x06\x07";
// A field that has this value has its true one in a zip64 record.
constexpr uint64_t kSeeZip64 = 0xFFFFFFFF;
constexpr uint64_t kDeflated = 8;
// No deflate stream grows more than this.
constexpr uint64_t kMaxExpansion = 1032;

// `size` bytes at `offset`, or none if the file ends before that.
Bytes Part(Bytes file, uint64_t offset, uint64_t size) {
  return offset <= file.size() && size <= file.size() - offset
             ? file.subspan(offset, size)
             : Bytes();
}

uint64_t Number(Bytes record, size_t offset, size_t size) {
  return LittleEndian(Part(record, offset, size));
}

struct Member {
  std::string_view name;
  uint64_t flags;
  uint64_t method;
  uint64_t crc;
  uint64_t packed_size;
  uint64_t size;
  uint64_t offset;
};

absl::StatusOr<Bytes> CentralDirectory(Bytes file) {
  const size_t tail = file.size() - std::min<size_t>(file.size(), 66000);
  const size_t found = AsText(file).substr(tail).rfind(kEnd);
  const Bytes end =
      found == std::string_view::npos ? Bytes() : Part(file, tail + found, 22);
  if (end.empty())
    return Invalid("the zip has no directory: the file is cut short");
  uint64_t size = Number(end, 12, 4);
  uint64_t offset = Number(end, 16, 4);
  if (const Bytes locator = Part(file, tail + found - 20, 20);
      AsText(locator).starts_with(kLocator64)) {
    const Bytes end64 = Part(file, Number(locator, 8, 8), 56);
    if (!AsText(end64).starts_with(kEnd64))
      return Invalid("the zip64 record is damaged");
    size = Number(end64, 40, 8);
    offset = Number(end64, 48, 8);
  }
  if (Part(file, offset, size).size() != size)
    return Invalid("the zip's directory lies outside the file");
  return Part(file, offset, size);
}

absl::StatusOr<Member> TakeMember(Bytes& directory) {
  const size_t name_size = Number(directory, 28, 2);
  const size_t extra_size = Number(directory, 30, 2);
  const Bytes entry = Part(
      directory, 0, 46 + name_size + extra_size + Number(directory, 32, 2));
  if (!AsText(entry).starts_with(kCentral))
    return Invalid("the zip's directory is damaged");
  directory = directory.subspan(entry.size());
  Member member = {AsText(entry.subspan(46, name_size)),
                   Number(entry, 8, 2),
                   Number(entry, 10, 2),
                   Number(entry, 16, 4),
                   Number(entry, 20, 4),
                   Number(entry, 24, 4),
                   Number(entry, 42, 4)};
  const Bytes extra = entry.subspan(46 + name_size, extra_size);
  for (size_t at = 0; at + 4 <= extra.size();
       at += 4 + Number(extra, at + 2, 2)) {
    if (Number(extra, at, 2) != 1) continue;
    size_t next = at + 4;
    for (uint64_t* value :
         {&member.size, &member.packed_size, &member.offset}) {
      if (*value == kSeeZip64)
        *value = Number(extra, std::exchange(next, next + 8), 8);
    }
  }
  return member;
}

// The first `size` bytes of a member.
absl::StatusOr<Buffer> Unzip(const Member& member, Bytes packed,
                             uint64_t size) {
  NPUREF_ASSIGN_OR_RETURN(Buffer out,
                          Buffer::Allocate(static_cast<int64_t>(size)));
  if (member.method != kDeflated) {
    std::ranges::copy(packed.first(size), out.data());
    return out;
  }
  z_stream stream = {};
  int result = inflateInit2(&stream, -MAX_WBITS);
  stream.next_in =
      reinterpret_cast<Bytef*>(const_cast<std::byte*>(packed.data()));
  stream.next_out = out.as<Bytef>();
  while (result == Z_OK && stream.total_out < size) {
    constexpr uint64_t kStep = 1 << 30;
    stream.avail_in = std::min(kStep, packed.size() - stream.total_in);
    stream.avail_out = std::min(kStep, size - stream.total_out);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  const bool whole = stream.total_out == size;
  inflateEnd(&stream);
  if (!whole) return Invalid("its compressed data is damaged");
  return out;
}

// What a .npy header says. Many members have the same one.
struct KnownHeader {
  ArrayInfo info;
  NpyData data;
};

// What the payloads need, which they share so as to be small.
struct Archive {
  struct Entry {
    Member member;
    const KnownHeader* header = nullptr;
  };

  // Finds a key without a copy of its text.
  struct ByText : std::less<std::pair<std::string_view, uint64_t>> {
    using is_transparent = void;
  };

  std::vector<Entry> entries;
  // By the header's text and the member's size.
  std::map<std::pair<std::string, uint64_t>, KnownHeader, ByText> headers;
};

absl::StatusOr<Buffer> DecodeMember(const Archive::Entry& entry, Bytes packed) {
  const Member& member = entry.member;
  NPUREF_ASSIGN_OR_RETURN(Buffer npy, Unzip(member, packed, member.size));
  if (Crc32(npy.bytes()) != member.crc)
    return absl::DataLossError(
        "its data does not have its checksum: the file is damaged");
  const NpyData& data = entry.header->data;
  const Bytes items = npy.bytes().subspan(data.offset);
  if (data.decode) return data.decode(items);
  std::memmove(npy.data(), items.data(), items.size());
  return npy;
}

absl::Status ReadMember(Archive::Entry& entry, Bytes packed,
                        const ArrayHints& hints, Archive& archive,
                        FileContents& contents) {
  const Member& member = entry.member;
  if (member.flags % 2 != 0) return Invalid("it is encrypted");
  if (member.method != 0 && member.method != kDeflated)
    return Invalid("zip method ", member.method,
                   " is neither stored nor deflated");
  if (member.method == 0 ? member.size != packed.size()
                         : member.size > (packed.size() + 1) * kMaxExpansion)
    return Invalid(packed.size(), " bytes in the zip cannot hold its ",
                   member.size);
  // Version 1 of .npy has no longer header, and numpy reads none.
  const uint64_t longest_header = std::min<uint64_t>(member.size, 10 + 65535);
  Buffer inflated;
  if (member.method == kDeflated) {
    NPUREF_ASSIGN_OR_RETURN(
        inflated,
        Unzip(member, packed, std::min<uint64_t>(longest_header, 256)));
    if (Number(inflated.bytes(), 8, 2) > 240) {
      NPUREF_ASSIGN_OR_RETURN(inflated, Unzip(member, packed, longest_header));
    }
  }
  const Bytes start = member.method == kDeflated ? Bytes(inflated.bytes())
                                                 : packed.first(longest_header);
  const size_t header_size = Number(start, 6, 1) == 1
                                 ? 10 + Number(start, 8, 2)
                                 : 12 + Number(start, 8, 4);
  const std::pair key(AsText(start).substr(0, header_size), member.size);
  auto known = archive.headers.find(key);
  if (known == archive.headers.end()) {
    KnownHeader parsed;
    NPUREF_ASSIGN_OR_RETURN(
        parsed.data, ReadNpyHeader(start, member.size, hints, parsed.info));
    known = archive.headers.emplace(key, std::move(parsed)).first;
  }
  entry.header = &known->second;
  contents.Add(
      {std::string(absl::StripSuffix(member.name, ".npy")),
       entry.header->info.type, entry.header->info.shape},
      {packed, [&entry](Bytes bytes) { return DecodeMember(entry, bytes); }});
  return absl::OkStatus();
}

absl::Status ReadNpz(const ArrayHints& hints, FileContents& contents) {
  const Bytes file = contents.file.bytes;
  NPUREF_ASSIGN_OR_RETURN(Bytes directory, CentralDirectory(file));
  const auto archive = std::make_shared<Archive>();
  contents.owners.push_back(archive);
  std::vector<Archive::Entry>& entries = archive->entries;
  ReserveMany(entries, directory.size() / 46);
  while (!directory.empty()) {
    NPUREF_ASSIGN_OR_RETURN(const Member member, TakeMember(directory));
    if (member.name == "data.pkl" || member.name.ends_with("/data.pkl"))
      return Invalid(
          "it is a PyTorch pickle, which is never read: save it as "
          ".safetensors");
    const bool from_macos = member.name.starts_with("__MACOSX/") ||
                            member.name.ends_with(".DS_Store");
    if (!member.name.ends_with('/') && !from_macos) entries.push_back({member});
  }
  const auto offset = [](const Archive::Entry& e) { return e.member.offset; };
  if (!std::ranges::is_sorted(entries, {}, offset))
    std::ranges::stable_sort(entries, {}, offset);
  contents.Reserve(entries.size());
  uint64_t end = 0;
  for (Archive::Entry& entry : entries) {
    const Member& member = entry.member;
    const Bytes local = Part(file, member.offset, 30);
    const uint64_t start =
        member.offset + 30 + Number(local, 26, 2) + Number(local, 28, 2);
    const Bytes packed = Part(file, start, member.packed_size);
    const bool placed =
        AsText(local).starts_with(kLocal) && member.offset >= end &&
        packed.size() == member.packed_size &&
        AsText(Part(file, member.offset + 30, Number(local, 26, 2))) ==
            member.name;
    const std::string_view name = absl::StripSuffix(member.name, ".npy");
    if (!placed)
      return InTensor(name,
                      Invalid("the zip's directory does not lead to its data"));
    NPUREF_RETURN_IF_ERROR(contents.FaultIn(
        name, ReadMember(entry, packed, hints, *archive, contents)));
    end = start + packed.size();
  }
  contents.checksummed = true;
  return absl::OkStatus();
}

// Stores each member, with zip64 sizes throughout.
class NpzEncoder final : public Encoder {
 public:
  using Encoder::Encoder;

  absl::Status Add(const ArrayInfo& info, Bytes data,
                   const TensorNotes& /*notes*/) override {
    const std::string name = info.name + ".npy";
    if (name.size() > 65535) return Invalid("a zip cannot hold so long a name");
    const std::string header = NpyHeader(info);
    uint32_t crc = Crc32(AsBytes(header));
    uint64_t size = header.size();
    NPUREF_RETURN_IF_ERROR(WriteNpyData(info, data, [&](Bytes piece) {
      crc = Crc32(piece, crc);
      size += piece.size();
      return absl::OkStatus();
    }));
    // Zip 4.5, UTF-8 names, stored, at midnight on 1980-01-01.
    const std::string common = absl::StrCat(
        LittleEndian(45, 2), LittleEndian(0x800, 2), LittleEndian(0, 4),
        LittleEndian(0x21, 2), LittleEndian(crc, 4), LittleEndian(-1, 8),
        LittleEndian(name.size(), 2));
    const std::string sizes = LittleEndian(size, 8) + LittleEndian(size, 8);
    absl::StrAppend(&directory_, kCentral, LittleEndian(45, 2), common,
                    LittleEndian(28, 2), std::string(10, '\0'),
                    LittleEndian(kSeeZip64, 4), name, LittleEndian(1, 2),
                    LittleEndian(24, 2), sizes, LittleEndian(file_.size(), 8));
    ++count_;
    NPUREF_RETURN_IF_ERROR(file_.Write(AsBytes(
        absl::StrCat(kLocal, common, LittleEndian(20, 2), name,
                     LittleEndian(1, 2), LittleEndian(16, 2), sizes, header))));
    return WriteNpyData(info, data,
                        [&](Bytes piece) { return file_.Write(piece); });
  }

  absl::Status End() override {
    const uint64_t start = file_.size();
    const uint64_t size = directory_.size();
    if (count_ > 0) {
      absl::StrAppend(&directory_, kEnd64, LittleEndian(44, 8),
                      LittleEndian(45, 2), LittleEndian(45, 2),
                      LittleEndian(0, 8), LittleEndian(count_, 8),
                      LittleEndian(count_, 8), LittleEndian(size, 8),
                      LittleEndian(start, 8), kLocator64, LittleEndian(0, 4),
                      LittleEndian(start + size, 8), LittleEndian(1, 4));
    }
    absl::StrAppend(&directory_, kEnd, LittleEndian(0, 4),
                    std::string(12, count_ > 0 ? '\xFF' : '\0'),
                    LittleEndian(0, 2));
    return file_.Write(AsBytes(directory_));
  }

 private:
  std::string directory_;
  uint64_t count_ = 0;
};

bool IsZip(Bytes file) {
  return AsText(file).starts_with(kLocal) || AsText(file).starts_with(kEnd);
}

}  // namespace

const FileKind kNpzKind = {"npz",  IsZip, ReadNpz,
                           ".npz", true,  MakeEncoder<NpzEncoder>};

}  // namespace npuref
