// One request and its answer over a Unix socket. It is here because loading and using Node's own sockets and HTTP
// client takes half as long as starting Node. src/cli/client.ts describes the call.
#include <sys/socket.h>
#include <sys/un.h>
#include <uv.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <string_view>

#include "addon/exports.h"
#include "common/fd.h"

namespace fairwarp {
namespace {

// With the `code` that Node gives its own errors.
[[noreturn]] void ThrowCodedError(Napi::Env env) {
  const int code = uv_translate_sys_error(errno);
  Napi::Error error = Napi::Error::New(env, uv_strerror(code));
  error.Set("code", uv_err_name(code));
  throw error;
}

// A server that refuses a request may stop reading it. Its answer is still there to be read.
void SendWhatIsTaken(const Fd& connection, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) bytes.remove_prefix(count);
  }
}

// The daemon may start a job before it closes the connection, so an answer that states its length ends there.
bool IsWhole(const std::string& answer) {
  constexpr std::string_view kLength = "\r\nContent-Length: ";
  constexpr std::string_view kEndOfHead = "\r\n\r\n";
  const size_t head_bytes = answer.find(kEndOfHead);
  if (head_bytes == std::string::npos) return false;
  const size_t at = std::string_view(answer).substr(0, head_bytes).find(kLength);
  if (at == std::string::npos) return false;
  return answer.size() - head_bytes - kEndOfHead.size() >= strtoull(&answer[at + kLength.size()], nullptr, 10);
}

std::string ReceiveAnswer(const Fd& connection) {
  std::string bytes;
  char buffer[65536];
  for (;;) {
    const ssize_t count = read(connection.get(), buffer, sizeof buffer);
    if (count > 0) {
      if (IsWhole(bytes.append(buffer, count))) return bytes;
    } else if (count == 0 || errno != EINTR) {
      return bytes;
    }
  }
}

Napi::Value Exchange(const Napi::CallbackInfo& info) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  info[0].As<Napi::String>().Utf8Value().copy(address.sun_path, sizeof address.sun_path - 1);
  const Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection || connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    ThrowCodedError(info.Env());
  }
  SendWhatIsTaken(connection, info[1].As<Napi::String>().Utf8Value());
  return Napi::String::New(info.Env(), ReceiveAnswer(connection));
}

const Exports kExports([](Napi::Env env, Napi::Object exports) {
  exports["exchange"] = Napi::Function::New(env, Exchange);
});

}  // namespace
}  // namespace fairwarp
