#include "release/lfs_transfer.hpp"

#include <fmt/format.h>

#include "support/encoding.hpp"

namespace kbuild {
namespace {

// The URLs that a batch hands out expire, so it asks for no more than will soon be sent.
constexpr std::size_t objects_per_batch = 256;
constexpr std::uint64_t bytes_per_batch = 256U << 20U;
constexpr int journal_format = 1;

void require_success(const HttpResponse& response) {
  if (!response.succeeded()) {
    throw response.failure("run the command again; what has been sent is kept");
  }
}

// Sends one file. The storage's URLs carry their own signatures, so they get no token.
class Transfer {
 public:
  Transfer(const Host& host, HttpClient& http, HubRepository& repository, const std::string& path,
           const Blob& blob)
      : host_(host),
        http_(http),
        repository_(repository),
        oid_(blob.digest().hex()),
        size_(blob.size()),
        file_(blob.file()),
        journal_(
            host.store.root() / "uploads" /
            KeyHasher("upload 1").add("to", repository.web_url()).add("oid", oid_).finish().hex()),
        activity_(host.reporter, "upload " + path) {
    if (file_.empty()) {
      file_ = scratch_.emplace(host.store.scratch()).path() / "file";
      blob.write_to(file_);
    }
  }

  void run(const Json& actions) {
    const bool wanted = actions.contains("upload");
    if (wanted && !resume()) {
      send(actions.at("upload"));
    }
    remove_tree(journal_);
    if (wanted && actions.contains("verify")) {
      require_success(
          repository_.send(json_request(repository_.localized(actions.at("verify").at("href")),
                                        {{"oid", oid_}, {"size", size_}})));
    }
    activity_.finish(wanted ? Outcome::done : Outcome::cached);
  }

 private:
  bool resume() {
    const Json saved =
        fs::exists(journal_) ? Json::parse(read_file(journal_), nullptr, false) : Json();
    if (!saved.contains("format") || saved.at("format") != journal_format) {
      return false;
    }
    try {
      send_parts(saved.at("upload"), saved.at("etags").get<Strings>());
      return true;
    } catch (const Interrupted&) {
      throw;
    } catch (const std::exception& error) {
      host_.reporter.notice(
          fmt::format("an earlier transfer cannot go on, so it starts over: {}", error.what()));
      return false;
    }
  }

  void send(const Json& upload) {
    const Json header = upload.value("header", Json::object());
    if (header.contains("chunk_size")) {
      send_parts(upload, {});
      return;
    }
    Strings headers;
    for (const auto& [name, value] : header.items()) {
      headers.push_back(fmt::format("{}: {}", name, value.get<std::string>()));
    }
    put(upload.at("href"), 0, size_, headers);
  }

  void send_parts(const Json& upload, Strings etags) {
    const Json& header = upload.at("header");
    const Json& stated = header.at("chunk_size");
    const std::uint64_t part_size =
        parse_unsigned(stated.is_string() ? stated.get<std::string>() : stated.dump()).value_or(0);
    std::map<std::uint64_t, std::string> urls;
    for (const auto& [key, url] : header.items()) {
      if (const auto number = parse_unsigned(key)) {
        urls[*number] = url;
      }
    }
    if (part_size == 0 || urls.size() != (size_ + part_size - 1) / part_size) {
      throw Error(
          fmt::format("the parts that the Hub offers for {} do not add up", file_.string()));
    }
    Json parts = Json::array();
    for (const auto& [number, url] : urls) {
      if (parts.size() == etags.size()) {
        const std::uint64_t offset = parts.size() * part_size;
        etags.push_back(put(url, offset, std::min(part_size, size_ - offset), {}).header("etag"));
        save({{"format", journal_format}, {"upload", upload}, {"etags", etags}});
      }
      parts.push_back({{"partNumber", parts.size() + 1}, {"etag", etags.at(parts.size())}});
    }
    require_success(http_.send({.method = "POST",
                                .url = repository_.localized(upload.at("href")),
                                .headers = {fmt::format("Accept: {}", lfs_media_type),
                                            fmt::format("Content-Type: {}", lfs_media_type)},
                                .body = Json{{"oid", oid_}, {"parts", parts}}.dump()}));
  }

  HttpResponse put(const std::string& url, std::uint64_t offset, std::uint64_t size,
                   const Strings& headers) {
    HttpResponse response = http_.send(
        {.method = "PUT",
         .url = repository_.localized(url),
         .headers = headers,
         .streamed = FileRange{.file = file_, .offset = offset, .size = size},
         .on_progress = [&](std::uint64_t sent) { activity_.transferred(offset + sent, size_); }});
    require_success(response);
    return response;
  }

  // The journal holds signed URLs, so it is for its owner alone. An upload works without it.
  void save(const Json& journal) const {
    std::error_code unwritable;
    fs::create_directories(journal_.parent_path(), unwritable);
    fs::permissions(journal_.parent_path(), fs::perms::owner_all, unwritable);
    if (!unwritable) {
      write_file_atomically(journal_, journal.dump());
    }
  }

  const Host& host_;
  HttpClient& http_;
  HubRepository& repository_;
  std::string oid_;
  std::uint64_t size_;
  fs::path file_;
  fs::path journal_;
  std::optional<TempDir> scratch_;
  Activity activity_;
};

const Json& answer_for(const Json& batch, const std::string& path, const Blob& blob) {
  const Json transfer = batch.value("transfer", Json());
  if (!transfer.is_null() && transfer != "basic" && transfer != "multipart") {
    throw Error(fmt::format("the Hub insists on the transfer {}", transfer.dump()),
                {.hint = "run `kbuild package`, and send its folder with `hf upload`"});
  }
  for (const Json& object : batch.at("objects")) {
    if (object.at("oid") != blob.digest().hex()) {
      continue;
    }
    if (const Json error = object.value("error", Json()); !error.is_null()) {
      throw Error(fmt::format("the Hub refuses {}: {}", path, error.value("message", "")));
    }
    return object;
  }
  throw Error(fmt::format("the Hub does not say where {} goes", path));
}

}  // namespace

void store_large_files(const Host& host, HttpClient& http, HubRepository& repository,
                       const FileSet& files, const std::optional<std::string>& branch) {
  std::set<Digest> seen;
  std::vector<FileSet> batches;
  std::uint64_t bytes = 0;
  for (const auto& [path, blob] : files) {
    if (!seen.insert(blob.digest()).second) {
      continue;
    }
    if (batches.empty() || batches.back().size() == objects_per_batch || bytes > bytes_per_batch) {
      batches.emplace_back();
      bytes = 0;
    }
    batches.back().emplace(path, blob);
    bytes += blob.size();
  }
  host.reporter.expect(seen.size());
  for (const FileSet& batch : batches) {
    Json objects = Json::array();
    for (const auto& [path, blob] : batch) {
      objects.push_back({{"oid", blob.digest().hex()}, {"size", blob.size()}});
    }
    const Json answers = repository.lfs_batch(objects, branch);
    for (const auto& [path, blob] : batch) {
      const Json actions = answer_for(answers, path, blob).value("actions", Json());
      Transfer(host, http, repository, path, blob).run(actions);
    }
  }
}

}  // namespace kbuild
