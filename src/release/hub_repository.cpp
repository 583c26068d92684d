#include "release/hub_repository.hpp"

#include <fmt/format.h>

#include <fstream>
#include <ranges>

#include "support/encoding.hpp"
#include "support/outage.hpp"

namespace kbuild {
namespace {

constexpr std::size_t files_per_query = 256;

std::string sample_of(const Blob& blob) {
  constexpr std::size_t sample_size = 512;
  if (blob.file().empty()) {
    return blob.read().substr(0, sample_size);
  }
  std::string bytes(sample_size, '\0');
  std::ifstream file(blob.file(), std::ios::binary);
  bytes.resize(static_cast<std::size_t>(file.read(bytes.data(), sample_size).gcount()));
  return bytes;
}

std::string commit_line(std::string_view key, const Json& value) {
  return Json{{"key", key}, {"value", value}}.dump() + '\n';
}

std::string commit_body(const Commit& commit, const Changes& changes,
                        const std::set<std::string>& large) {
  std::string body = commit_line(
      "header",
      {{"summary", commit.summary}, {"description", ""}, {"parentCommit", commit.parent}});
  for (const std::string& path : changes.deleted) {
    body += commit_line("deletedFile", {{"path", path}});
  }
  for (const auto& [path, blob] : changes.written) {
    if (large.contains(path)) {
      body += commit_line("lfsFile", {{"path", path},
                                      {"algo", "sha256"},
                                      {"oid", blob.digest().hex()},
                                      {"size", blob.size()}});
      continue;
    }
    const std::string bytes = blob.read();
    if (Digest::of(bytes) != blob.digest()) {
      throw Error(fmt::format("{} changed during the upload", blob.file().string()),
                  {.hint = "let the build finish, then upload again"});
    }
    body +=
        commit_line("file", {{"path", path}, {"encoding", "base64"}, {"content", base64(bytes)}});
  }
  return body;
}

Json json_or_null(const HttpResponse& response) {
  const Json parsed = Json::parse(response.body, nullptr, false);
  return response.succeeded() && !parsed.is_discarded() ? parsed : Json();
}

Strings messages_in(const Json& answer, const char* list) {
  Strings messages;
  for (const Json& entry : answer.contains(list) ? answer.at(list) : Json::array()) {
    messages.push_back(entry.value("message", ""));
  }
  return messages;
}

}  // namespace

bool RemoteFile::holds(const Blob& blob) const {
  return lfs_sha256.empty() ? size == blob.size() && has_git_id(blob, git_id)
                            : lfs_sha256 == blob.digest().hex();
}

void require_repo_id(const std::string& id) {
  if (!match(id, "([A-Za-z0-9_][-A-Za-z0-9_.]*/)?[A-Za-z0-9_][-A-Za-z0-9_.]*")) {
    throw UsageError(fmt::format("'{}' is not a repository's id", id),
                     {.hint = "write it as OWNER/NAME"});
  }
}

void require_branch_name(const std::string& name) {
  if (!match(name, R"([^][:space:][:cntrl:]~^:?*[\./-][^][:space:][:cntrl:]~^:?*[\]*)") ||
      name.contains("..") || name.starts_with("refs/") || name.ends_with('/')) {
    throw UsageError(fmt::format("'{}' cannot be a branch's name", name),
                     {.hint = "use letters, digits, '-', '_' and '/'"});
  }
}

HubRepository::HubRepository(HttpClient& http, HubLogin login, std::string type, std::string id)
    : http_(http), login_(std::move(login)), type_(std::move(type)), id_(std::move(id)) {}

std::string HubRepository::api(const std::string& path) const {
  return fmt::format("{}/api/{}s/{}{}", login_.endpoint, type_, id_, path);
}

std::string HubRepository::web_url() const {
  return fmt::format("{}/{}{}", login_.endpoint, type_ == "kernel" ? "kernels/" : "", id_);
}

std::string HubRepository::localized(const std::string& url) const {
  constexpr std::string_view public_hub = "https://huggingface.co/";
  return url.starts_with(public_hub) ? login_.endpoint + url.substr(public_hub.size() - 1) : url;
}

HttpResponse HubRepository::send_unchecked(HttpRequest request) {
  request.bearer = same_origin(request.url, login_.endpoint) ? login_.token : "";
  return http_.send(request);
}

HttpResponse HubRepository::send(HttpRequest request) {
  HttpResponse response = send_unchecked(std::move(request));
  require_access(response, fmt::format("the token from {} is valid, but lacks this right on {}. "
                                       "Use one with write access, or propose the change to an "
                                       "existing branch with --create-pr",
                                       login_.token_source, id_));
  return response;
}

void HubRepository::require_access(const HttpResponse& response,
                                   const std::string& if_forbidden) const {
  if (response.status == 401) {
    throw response.failure(fmt::format(
        "{}. Run `hf auth login`, or set HF_TOKEN to a write token from {}/settings/tokens",
        has_token() ? fmt::format("the token from {} is wrong or has expired", login_.token_source)
                    : "no token was found",
        login_.endpoint));
  }
  if (response.status == 403) {
    throw response.failure(if_forbidden);
  }
}

void HubRepository::create(bool make_private, const std::stop_token& stop) {
  const Strings parts = split(id_, "/");
  Json body{{"name", parts.back()},
            {"organization", parts.size() == 2 ? Json(parts.front()) : Json()},
            {"type", type_}};
  // Without it, the owner's default holds.
  if (make_private) {
    body["visibility"] = "private";
  }
  const HttpRequest request = json_request(login_.endpoint + "/api/repos/create", body);
  HttpResponse response = send_unchecked(request);
  // Any other 409 says that it exists. This one comes while a parallel job creates it.
  for (Outage busy; response.status == 409 && response.body.contains("conflicting operation");) {
    const auto wait = busy.next_wait(std::chrono::minutes(1));
    if (!wait) {
      throw response.failure("run the command again");
    }
    pause_for(*wait, stop);
    response = send_unchecked(request);
  }
  if (response.succeeded() || response.status == 409) {
    const Json answer = Json::parse(response.body, nullptr, false);
    const Strings path = split(answer.is_object() ? answer.value("url", "") : "", "/");
    if (path.size() >= 4) {
      id_ = path[path.size() - 2] + "/" + path.back();
    }
    return;
  }
  // A token for one repository may write to it, and still not create any.
  if (response.status >= 401 && response.status <= 403 && branches()) {
    return;
  }
  require_access(
      response,
      fmt::format("the token from {} may not create {}. It needs write access to that owner{}",
                  login_.token_source, id_,
                  type_ == "kernel" ? ", and the Hub must have approved the owner as a publisher "
                                      "of kernels: ask at https://huggingface.co/spaces/"
                                      "kernels-community/README/discussions"
                                    : ""));
  throw response.failure();
}

bool HubRepository::is_private() { return send({.url = api("")}).json().value("private", true); }

std::optional<Branches> HubRepository::branches() {
  const HttpResponse response = send({.url = api("/refs")});
  if (response.status == 404) {
    return std::nullopt;
  }
  const Json refs = response.json();
  Branches found;
  for (const Json& branch : refs.at("branches")) {
    found[branch.at("name")] = branch.at("targetCommit");
  }
  return found;
}

std::string HubRepository::head_of(const std::string& revision) {
  if (!revision.starts_with("refs/")) {
    return branches().value_or(Branches{})[revision];
  }
  const Json refs = send({.url = api("/refs?include_prs=1")}).json();
  for (const Json& entry : refs.value("pullRequests", Json::array())) {
    if (entry.at("ref") == revision) {
      return entry.at("targetCommit");
    }
  }
  return {};
}

void HubRepository::create_branch(const std::string& name, const std::string& start) {
  const HttpResponse response =
      send(json_request(api("/branch/" + percent_encoded(name)), {{"startingPoint", start}}));
  // If someone else made it meanwhile and has committed to it, the next commit's parent shows that.
  if (!response.succeeded() && response.status != 409) {
    throw response.failure();
  }
}

RemoteTree HubRepository::list(const std::string& commit) {
  RemoteTree tree;
  std::set<std::string> visited;
  std::string url = api("/tree/" + percent_encoded(commit) + "?recursive=true");
  while (visited.insert(url).second) {
    const HttpResponse page = send({.url = url});
    for (const Json& entry : page.json().get<std::vector<Json>>()) {
      if (entry.at("type") == "file") {
        const Json lfs = entry.value("lfs", Json());
        tree[entry.at("path")] = {.git_id = entry.at("oid"),
                                  .lfs_sha256 = lfs.is_null() ? "" : lfs.at("oid"),
                                  .size = entry.at("size")};
      }
    }
    const auto next = match(page.header("link"), R"(.*<([^>]*)>[^<]*rel="?next.*)");
    if (!next) {
      return tree;
    }
    url = localized(resolve_url(url, next->front()));
  }
  throw Error(fmt::format("the Hub's listing of {} runs in a circle", id_));
}

std::string HubRepository::read(const std::string& commit, const std::string& path) {
  HttpResponse response =
      send({.url = fmt::format("{}/resolve/{}/{}", web_url(), commit,
                               replace_all(percent_encoded(path), "%2F", "/"))});
  if (!response.succeeded()) {
    throw response.failure();
  }
  return std::move(response.body);
}

std::set<std::string> HubRepository::large_files(const std::string& revision, const FileSet& files,
                                                 bool for_pull_request) {
  const std::string url =
      api("/preupload/" + percent_encoded(revision) + (for_pull_request ? "?create_pr=1" : ""));
  std::set<std::string> large;
  for (const auto& some : files | std::views::chunk(files_per_query)) {
    Json entries = Json::array();
    for (const auto& [path, blob] : some) {
      entries.push_back(
          {{"path", path}, {"size", blob.size()}, {"sample", base64(sample_of(blob))}});
    }
    const Json answer = send(json_request(url, {{"files", entries}})).json();
    for (const Json& entry : answer.at("files")) {
      const auto file = files.find(entry.at("path"));
      if (entry.at("uploadMode") == "lfs" && file != files.end() && file->second.size() > 0) {
        large.insert(file->first);
      }
    }
  }
  return large;
}

Json HubRepository::lfs_batch(const Json& objects, const std::optional<std::string>& branch) {
  Json body{{"operation", "upload"},
            {"transfers", Strings{"basic", "multipart"}},
            {"hash_algo", "sha256"},
            {"objects", objects}};
  if (branch) {
    body["ref"] = {{"name", *branch}};
  }
  return send({.method = "POST",
               .url = web_url() + ".git/info/lfs/objects/batch",
               .headers = {fmt::format("Accept: {}", lfs_media_type),
                           fmt::format("Content-Type: {}", lfs_media_type)},
               .body = body.dump()})
      .json();
}

Strings HubRepository::check_card(const std::string& text) {
  HttpRequest request = json_request(login_.endpoint + "/api/validate-yaml", {});
  request.body = to_text({{"content", text}, {"repoType", type_}});
  const HttpResponse response = send_unchecked(std::move(request));
  const Json answer = Json::parse(response.body, nullptr, false);
  if (const Strings errors = messages_in(answer, "errors"); !errors.empty()) {
    throw Error("the Hub refuses the metadata at the top of the card, so nothing was uploaded",
                {.detail = "  " + join(errors, "\n  "), .hint = "mend CARD.md, and build again"});
  }
  // A mirror need not offer the check, and the commit makes it anyway.
  return response.succeeded() ? messages_in(answer, "warnings")
                              : Strings{fmt::format("not checked (status {})", response.status)};
}

Json HubRepository::ask(const std::string& path) {
  return json_or_null(send_unchecked({.url = api(path)}));
}

Json HubRepository::identity() {
  return json_or_null(send_unchecked({.url = login_.endpoint + "/api/whoami-v2"}));
}

CommitResult HubRepository::commit(const Commit& commit, const Changes& changes,
                                   const std::set<std::string>& large) {
  // The parent makes a repeated commit harmless, but not one that opens a pull request.
  const HttpResponse response = send({.method = "POST",
                                      .url = api("/commit/" + percent_encoded(commit.revision) +
                                                 (commit.opens_pull_request ? "?create_pr=1" : "")),
                                      .headers = {"Content-Type: application/x-ndjson"},
                                      .body = commit_body(commit, changes, large),
                                      .repeatable = !commit.opens_pull_request,
                                      .can_shrink = commit.can_shrink});
  if (response.status == 409 || response.status == 412) {
    return {.status = CommitResult::Status::outdated};
  }
  if (response.status == 504 && commit.can_shrink) {
    return {.status = CommitResult::Status::timed_out};
  }
  const Json answer = response.json();
  return CommitResult{
      .id = answer.at("commitOid"),
      .pull_request_url = commit.opens_pull_request ? answer.at("pullRequestUrl") : ""};
}

}  // namespace kbuild
