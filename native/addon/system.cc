// Small system calls that Node does not offer. src/host/system.ts describes them.
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/socket.h>

#include <optional>
#include <vector>

#include "addon/exports.h"
#include "addon/system_error.h"
#include "common/affinity.h"

namespace fairwarp {
namespace {

Napi::Value PeerCredentials(const Napi::CallbackInfo& info) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(info[0].As<Napi::Number>(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    ThrowSystemError("Cannot identify the caller");
  }
  // A TCP socket answers too, with nobody.
  if (peer.uid == static_cast<uid_t>(-1)) ThrowSystemError("Cannot identify the caller", ENOTSUP);
  Napi::Object result = Napi::Object::New(info.Env());
  result["pid"] = peer.pid;
  result["uid"] = peer.uid;
  result["gid"] = peer.gid;
  return result;
}

// Calls one of the get*_r functions, growing the buffer until the entry fits.
template <typename Key, typename Entry>
bool LookUp(int (*get)(Key, Entry*, char*, size_t, Entry**), Key key, Entry& entry, std::vector<char>& buffer) {
  Entry* found = nullptr;
  buffer.resize(4096);
  while (get(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE) buffer.resize(buffer.size() * 4);
  return found != nullptr;
}

std::vector<std::string> GroupNames(const passwd& user) {
  std::vector<gid_t> ids(64);
  int count = ids.size();
  while (getgrouplist(user.pw_name, user.pw_gid, ids.data(), &count) < 0) ids.resize(count);
  ids.resize(count);

  std::vector<std::string> names;
  std::vector<char> buffer;
  for (gid_t id : ids) {
    group entry;
    names.push_back(LookUp(getgrgid_r, id, entry, buffer) ? entry.gr_name : std::to_string(id));
  }
  return names;
}

class UserLookup {
 public:
  explicit UserLookup(const Napi::Value& name_or_uid) {
    if (name_or_uid.IsNumber()) {
      uid_ = name_or_uid.As<Napi::Number>().Uint32Value();
    } else {
      name_ = name_or_uid.As<Napi::String>();
    }
  }

  // May wait for as long as a directory server takes to answer.
  void Ask() {
    found_ = uid_ ? LookUp(getpwuid_r, *uid_, user_, buffer_) : LookUp(getpwnam_r, name_.c_str(), user_, buffer_);
    if (found_) groups_ = GroupNames(user_);
  }

  Napi::Value Answer(Napi::Env env) const {
    if (!found_) return env.Null();
    Napi::Array groups = Napi::Array::New(env);
    for (const std::string& name : groups_) groups[groups.Length()] = name;
    Napi::Object result = Napi::Object::New(env);
    result["name"] = std::string(user_.pw_name);
    result["uid"] = user_.pw_uid;
    result["gid"] = user_.pw_gid;
    result["home"] = std::string(user_.pw_dir);
    result["groups"] = groups;
    return result;
  }

 private:
  std::optional<uid_t> uid_;
  std::string name_;
  bool found_ = false;
  // The entry's strings lie in the buffer.
  passwd user_{};
  std::vector<char> buffer_;
  std::vector<std::string> groups_;
};

class UserLookupWorker : public Napi::AsyncWorker {
 public:
  UserLookupWorker(const Napi::Value& name_or_uid, const Napi::Function& done)
      : AsyncWorker(done), lookup_(name_or_uid) {}

 private:
  void Execute() override { lookup_.Ask(); }
  std::vector<napi_value> GetResult(Napi::Env env) override { return {env.Null(), lookup_.Answer(env)}; }

  UserLookup lookup_;
};

Napi::Value LookupUser(const Napi::CallbackInfo& info) {
  UserLookup lookup(info[0]);
  lookup.Ask();
  return lookup.Answer(info.Env());
}

void LookupUserAsync(const Napi::CallbackInfo& info) {
  (new UserLookupWorker(info[0], info[1].As<Napi::Function>()))->Queue();
}

Napi::Value TryLock(const Napi::CallbackInfo& info) {
  const bool locked = flock(info[0].As<Napi::Number>(), LOCK_EX | LOCK_NB) == 0;
  if (!locked && errno != EWOULDBLOCK) ThrowSystemError("Cannot lock the file");
  return Napi::Boolean::New(info.Env(), locked);
}

Napi::Value AllowedCpus(const Napi::CallbackInfo& info) {
  const cpu_set_t allowed = OwnAffinity();
  Napi::Array cpus = Napi::Array::New(info.Env());
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus[cpus.Length()] = cpu;
  }
  return cpus;
}

const Exports kExports([](Napi::Env env, Napi::Object exports) {
  exports["peerCredentials"] = Napi::Function::New(env, PeerCredentials);
  exports["lookupUser"] = Napi::Function::New(env, LookupUser);
  exports["lookupUserAsync"] = Napi::Function::New(env, LookupUserAsync);
  exports["tryLock"] = Napi::Function::New(env, TryLock);
  exports["allowedCpus"] = Napi::Function::New(env, AllowedCpus);
});

}  // namespace
}  // namespace fairwarp
