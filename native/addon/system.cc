// Small system calls that Node does not offer. src/host/system.ts describes them.
#include <grp.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/socket.h>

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

Napi::Array GroupNames(Napi::Env env, const passwd& user) {
  std::vector<gid_t> ids(64);
  int count = ids.size();
  while (getgrouplist(user.pw_name, user.pw_gid, ids.data(), &count) < 0) ids.resize(count);
  ids.resize(count);

  Napi::Array names = Napi::Array::New(env);
  std::vector<char> buffer;
  for (gid_t id : ids) {
    group entry;
    names[names.Length()] = LookUp(getgrgid_r, id, entry, buffer) ? std::string(entry.gr_name) : std::to_string(id);
  }
  return names;
}

Napi::Value LookupUser(const Napi::CallbackInfo& info) {
  passwd user;
  std::vector<char> buffer;
  const bool found = info[0].IsNumber()
                         ? LookUp(getpwuid_r, info[0].As<Napi::Number>().Uint32Value(), user, buffer)
                         : LookUp(getpwnam_r, info[0].As<Napi::String>().Utf8Value().c_str(), user, buffer);
  if (!found) return info.Env().Null();
  Napi::Object result = Napi::Object::New(info.Env());
  result["name"] = std::string(user.pw_name);
  result["uid"] = user.pw_uid;
  result["gid"] = user.pw_gid;
  result["home"] = std::string(user.pw_dir);
  result["groups"] = GroupNames(info.Env(), user);
  return result;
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
  exports["tryLock"] = Napi::Function::New(env, TryLock);
  exports["allowedCpus"] = Napi::Function::New(env, AllowedCpus);
});

}  // namespace
}  // namespace fairwarp
