#pragma once

#include <cstdarg>
#include <cstddef>

/// The binary interface of OpenVPN's plugins, versions 1 to 3: the numbers, layouts and signatures that their modules
/// were compiled against.
namespace vpn::app::abi {

inline constexpr int newest_version = 3;
inline constexpr int layout_version = 5;

/// A mask has the bit of each.
enum Event : int {
    up = 0,
    down = 1,
    route_up = 2,
    ipchange = 3,
    tls_verify = 4,
    user_pass_verify = 5,
    client_connect = 6,
    client_disconnect = 7,
    learn_address = 8,
    client_connect_v2 = 9,
    tls_final = 10,
    route_pre_down = 12,
    client_connect_again = 13,
    client_connect_v2_again = 14,
    challenge_response = 15,
};
inline constexpr unsigned every_event = 0xffff & ~(1U << 11);

enum Status : int { success = 0, failure = 1, deferred = 2 };
enum LogFlag : int { log_error = 1, log_warning = 2, log_note = 4, log_errno = 256 };
inline constexpr int open_after_dropping_root = 4;
inline constexpr int uses_openssl = 1;

using Strings = char**;  ///< ends with a null

/// The plugin makes each part with malloc.
struct Pair {
    Pair* next;
    char* name;
    char* value;
};

struct Services {
    void (*log)(int flags, const char* plugin, const char* format, ...);
    void (*log_list)(int flags, const char* plugin, const char* format, va_list arguments);
    void (*wipe)(void* data, std::size_t size);
    int (*to_base64)(const void* data, int size, char** text);
    int (*from_base64)(const char* text, void* data, int room);
};

struct OpenInput {
    unsigned events;
    Strings arguments;
    Strings environment;
    Services* services;
    int tls_library;
    const char* version;
    unsigned major;
    unsigned minor;
    const char* patch;
};

struct OpenOutput {
    unsigned events;
    void* state;
    Pair** pairs;
};

struct CallInput {
    int event;
    Strings arguments;
    Strings environment;
    void* state;
    void* client;
    int certificate_depth;
    void* certificate;  ///< OpenSSL's X509
};

struct CallOutput {
    Pair** pairs;
};

// Each is exported as "openvpn_plugin_" and the name in its comment.
using Open1 = void*(unsigned* events, Strings arguments, Strings environment);                ///< open_v1
using Open2 = void*(unsigned* events, Strings arguments, Strings environment, Pair** pairs);  ///< open_v2
using Open3 = int(int layout, const OpenInput* in, OpenOutput* out);                          ///< open_v3
using Call1 = int(void* state, int event, Strings arguments, Strings environment);            ///< func_v1
using Call2 = int(void* state, int event, Strings arguments, Strings environment, void* client,
                  Pair** pairs);                                      ///< func_v2
using Call3 = int(int layout, const CallInput* in, CallOutput* out);  ///< func_v3
using Close = void(void* state);                                      ///< close_v1
using MakeClient = void*(void* state);                                ///< client_constructor_v1
using DropClient = void(void* state, void* client);                   ///< client_destructor_v1
using Query = int();  ///< min_version_required_v1, select_initialization_point_v1

/// What plugins of version 3 may call. They log to stderr, from any thread or child.
Services* services();

}  // namespace vpn::app::abi
