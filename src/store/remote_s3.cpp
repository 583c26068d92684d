#include <fmt/format.h>

#include <atomic>

#include "store/remote_clients.hpp"
#include "store/remote_storage.hpp"
#include "support/outage.hpp"

namespace kbuild {
namespace {

struct S3Answer {
  HttpResponse response;
  S3Complaint complaint;
  std::string advice;

  std::string failure() const {
    return fmt::format("{} was answered with {}", response.request, S3Access::describe(complaint));
  }
};

S3Object folder_at(const std::string& url) {
  S3Object folder = parse_s3_url(url);
  folder.key = join(split(folder.key, "/"), "/");
  folder.key += folder.key.empty() ? "" : "/";
  return folder;
}

class S3Storage final : public RemoteStorage {
 public:
  S3Storage(const std::string& url, const Environment& environment, Reporter& reporter,
            const std::stop_token& stop)
      : folder_(folder_at(url)), environment_(environment), clients_(environment, reporter, stop) {}

  std::optional<std::string> get(std::string_view kind, const Digest& key) override {
    S3Answer answer = send({}, kind, key);
    const S3Complaint& complaint = answer.complaint;
    if (answer.response.succeeded()) {
      may_read_ = true;
      return std::move(answer.response.body);
    }
    // Only who may list the bucket is told that an object is not there.
    if (complaint.status == 403 && complaint.code == "AccessDenied") {
      const std::scoped_lock lock(mutex_);
      denial_ = answer.advice;
      return std::nullopt;
    }
    if (complaint.status == 404 && complaint.code != "NoSuchBucket") {
      return std::nullopt;
    }
    throw Error(answer.failure(), {.hint = answer.advice});
  }

  bool has(std::string_view kind, const Digest& key) override {
    return send({.method = "HEAD"}, kind, key).response.succeeded();
  }

  void put(std::string_view kind, const Digest& key, std::string bytes) override {
    const S3Answer answer = send({.method = "PUT",
                                  .headers = {"Content-Type: application/octet-stream"},
                                  .body = std::move(bytes)},
                                 kind, key);
    const S3Complaint& complaint = answer.complaint;
    if (complaint.status == 413 || complaint.code == "EntityTooLarge") {
      throw RefusedBytes(answer.failure());
    }
    // AWS says these with a status that otherwise means a mistake.
    if (complaint.code == "RequestTimeout" || complaint.code == "OperationAborted") {
      throw Unavailable(answer.failure());
    }
    if (!answer.response.succeeded()) {
      throw Error(answer.failure(), {.hint = answer.advice});
    }
    // An object that is surely there tells a denial from a miss.
    try {
      if (!doubt().empty() && !has_probed_.exchange(true) && has(kind, key)) {
        may_read_ = true;
      }
    } catch (const Unavailable&) {
      // The write itself is done, and must not be repeated.
      has_probed_ = false;
    }
  }

  std::string doubt() override {
    const std::scoped_lock lock(mutex_);
    return may_read_ || denial_.empty()
               ? ""
               : "the bucket denied every look-up, so it holds none of them or may not be read; " +
                     denial_;
  }

 private:
  // A mistake in the variables is a fault of the cache, so it must not show before a request.
  S3Access access() {
    const std::scoped_lock lock(mutex_);
    if (!access_) {
      access_ = S3Access::from(environment_);
    }
    return *access_;
  }

  S3Answer send(HttpRequest request, std::string_view kind, const Digest& key) {
    const S3Object object{.bucket = folder_.bucket,
                          .key = fmt::format("{}{}/{}", folder_.key, kind, key.hex())};
    S3Access& used = request.s3.emplace(access());
    for (int corrections = 0;; ++corrections) {
      request.url = used.url_of(object);
      S3Answer answer{.response = clients_.send(request)};
      const HttpResponse& response = answer.response;
      if (response.succeeded()) {
        return answer;
      }
      answer.complaint =
          used.read_complaint(response.status, response.header(s3_region_header), response.body);
      require_available(response, answer.failure());
      if (corrections == S3Access::most_corrections || !used.correct(answer.complaint)) {
        answer.advice = used.advice(answer.complaint);
        return answer;
      }
      const std::scoped_lock lock(mutex_);
      access_ = used;
    }
  }

  S3Object folder_;
  Environment environment_;
  CacheClients clients_;
  std::mutex mutex_;
  std::optional<S3Access> access_;
  std::string denial_;  // The advice for a denied look-up, if there was one.
  std::atomic<bool> may_read_ = false;
  std::atomic<bool> has_probed_ = false;
};

}  // namespace

std::unique_ptr<RemoteStorage> s3_storage(const std::string& url, const Environment& environment,
                                          Reporter& reporter, const std::stop_token& stop) {
  Environment trusting = environment;
  if (const auto bundle = variable(environment, s3_certificates_variable)) {
    trusting["CURL_CA_BUNDLE"] = *bundle;
  }
  return std::make_unique<S3Storage>(url, trusting, reporter, stop);
}

}  // namespace kbuild
