#include "toolchain/mirrors.hpp"

#include <fmt/format.h>

#include "support/download.hpp"

namespace kbuild {
namespace {

// A path's characters stay text in its URL.
std::string file_url(const std::string& path) {
  std::string url = "file://";
  for (const char letter : path) {
    url += std::string_view("%?#").contains(letter) ? fmt::format("%{:02X}", letter)
                                                    : std::string(1, letter);
  }
  return url;
}

std::string read_place(const std::string& text) {
  const auto parts = match(text, "([A-Za-z0-9]+)://([^?]+)");
  const std::string scheme = parts ? to_lower(parts->front()) : "";
  if (!text.starts_with('/') && !contains(Strings{"http", "https", "s3", "file"}, scheme)) {
    throw UsageError(fmt::format("KBUILD_MIRROR cannot name '{}'", text),
                     {.hint = "give absolute paths, or http, https, s3 or file URLs without a "
                              "query, with spaces between them"});
  }
  const std::string url = parts ? scheme + "://" + parts->back() : file_url(text);
  return url.ends_with('/') ? url : url + "/";
}

// A bucket answers 403 for a missing object unless the caller may list it.
bool is_about_one_file(const std::string& place, const std::string& failure) {
  return place.starts_with("file://") || failure.ends_with("status 403") ||
         failure.contains("status 403, AccessDenied") ||
         (failure.contains("status 404") && !failure.contains("NoSuchBucket"));
}

}  // namespace

std::string mirror_path(const Package& package) {
  return package.source == PackageSource::git ? "git/" + package.hash + ".pack"
                                              : "sha256/" + package.hash;
}

Mirrors::Mirrors(const Host& host) : host_(host) {
  for (const std::string& text :
       split(variable(host.environment, "KBUILD_MIRROR").value_or(""), " \t\r\n")) {
    append_missing(places_, {read_place(text)});
  }
}

bool Mirrors::is_down(const std::string& place) const {
  const std::scoped_lock lock(mutex_);
  return down_.contains(place);
}

void Mirrors::note_failure(const std::string& place, const Package& package,
                           const Error& error) const {
  const std::scoped_lock lock(mutex_);
  const std::string hint = error.parts().hint.empty() ? "" : "; " + error.parts().hint;
  if (!is_about_one_file(place, error.what())) {
    if (down_.insert(place).second) {
      host_.reporter.warning(
          fmt::format("a mirror fails, so it is asked last: {}{}", error.what(), hint));
    }
  } else if (incomplete_.insert(place).second) {
    host_.reporter.notice(fmt::format("the mirror {} {} {}, and maybe more{}", place,
                                      hint.empty() ? "lacks" : "lacks or denies", package.name,
                                      hint));
  }
}

bool Mirrors::ask_briefly(const MirrorRequest& request, std::set<std::string>& wrong) const {
  const std::string path = mirror_path(request.package);
  for (const std::string& place : places_) {
    if (is_down(place)) {
      continue;
    }
    try {
      download(place + path, request.file, host_.environment, host_.stop, request.on_progress);
    } catch (const DownloadError& error) {
      note_failure(place, request.package, error);
      continue;
    }
    try {
      request.check();
      return true;
    } catch (const Error& error) {
      throw_if_stopped(host_.stop);
      fs::remove(request.file);
      wrong.insert(place + path);
      host_.reporter.warning(
          fmt::format("{} is damaged, and is not used: {}", place + path, error.what()));
    }
  }
  return false;
}

void Mirrors::ask_patiently(const MirrorRequest& request,
                            const std::set<std::string>& wrong) const {
  Strings urls;
  for (const std::string& place : places_) {
    if (std::string url = place + mirror_path(request.package); !wrong.contains(url)) {
      urls.push_back(std::move(url));
    }
  }
  if (urls.empty()) {
    throw DownloadError("every mirror's copy is damaged");
  }
  download_patiently(urls, NamedBy::user, request.file, host_.environment, host_.reporter,
                     host_.stop, request.on_progress);
  request.check();
}

void Mirrors::obtain(const std::vector<MirrorRequest>& requests,
                     const std::function<void(const Packages&)>& from_origin) const {
  std::set<std::string> wrong;
  std::vector<const MirrorRequest*> unanswered;
  Packages lacking;
  for (const MirrorRequest& request : requests) {
    if (!ask_briefly(request, wrong)) {
      unanswered.push_back(&request);
      lacking.push_back(request.package);
    }
  }
  try {
    from_origin(lacking);
    return;
  } catch (const Error& at_origin) {
    if (places_.empty() || lacking.empty() || host_.stop.stop_requested()) {
      throw;
    }
    for (const MirrorRequest* request : unanswered) {
      try {
        ask_patiently(*request, wrong);
      } catch (const Error& error) {
        throw_if_stopped(host_.stop);
        ErrorParts parts = at_origin.parts();
        parts.detail +=
            fmt::format("{}no mirror has {}: {}\n{}",
                        parts.detail.empty() || parts.detail.ends_with('\n') ? "" : "\n",
                        request->package.name, error.what(), error.parts().detail);
        throw Error(at_origin.what(), parts);
      }
    }
  }
  {
    const std::scoped_lock lock(mutex_);
    down_.clear();
  }
  from_origin({});
}

}  // namespace kbuild
