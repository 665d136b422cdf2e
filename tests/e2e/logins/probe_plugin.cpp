// A plugin that hands each event to a shell script, and does as its exit status says. It is compiled against OpenVPN's
// own header, so it checks our declarations of the interface too.
//   plugin probe.so "SCRIPT EVENT..."      the script gets: EVENT CONTEXT DEPTH/SUBJECT ARGUMENT...

#include <openvpn/openvpn-plugin.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

enum { crashes = 70, hangs = 71, most_words = 16, word_size = 256 };

struct Probe {
    char* script;
    int contexts;
};

int run_script(const Probe& probe, const char* event, const void* context, const char* certificate, const char** argv,
               const char** envp) {
    char number[word_size];
    std::snprintf(number, sizeof number, "%d", context != nullptr ? *static_cast<const int*>(context) : 0);
    const char* words[most_words] = {probe.script, event, number, certificate};
    for (int i = 1; argv != nullptr && argv[i] != nullptr && i + 4 < most_words; ++i) words[i + 3] = argv[i];
    const pid_t child = fork();
    if (child == 0) _exit(execve(probe.script, const_cast<char**>(words), const_cast<char**>(envp)));
    int status = 0;
    waitpid(child, &status, 0);
    if (WEXITSTATUS(status) == crashes) std::abort();
    while (WEXITSTATUS(status) == hangs) pause();
    return WEXITSTATUS(status);
}

Probe* open_probe(unsigned* mask, const char** argv, const char** envp) {
    auto* probe = static_cast<Probe*>(std::calloc(1, sizeof(Probe)));
    probe->script = strdup(argv[1]);
    *mask = 0;
    for (int i = 2; argv[i] != nullptr; ++i) *mask |= OPENVPN_PLUGIN_MASK(std::strtol(argv[i], nullptr, 10));
    if (run_script(*probe, "open", nullptr, "-", nullptr, envp) == 0) return probe;
    std::free(probe->script);
    std::free(probe);
    return nullptr;
}

/// The variable `directive` is the answer to a client-connect of version 2.
int call_probe(void* probe, int type, const char** argv, const char** envp, const void* context,
               const char* certificate, openvpn_plugin_string_list** list) {
    char event[word_size];
    std::snprintf(event, sizeof event, "%d", type);
    const int status = run_script(*static_cast<Probe*>(probe), event, context, certificate, argv, envp);
    if (status != 0 || (type != OPENVPN_PLUGIN_CLIENT_CONNECT_V2 && type != OPENVPN_PLUGIN_CLIENT_CONNECT_DEFER_V2))
        return status;
    for (; *envp != nullptr; ++envp) {
        if (std::strstr(*envp, "directive=") != *envp) continue;
        *list = static_cast<openvpn_plugin_string_list*>(std::malloc(sizeof **list));
        **list = {nullptr, strdup("config"), strdup(std::strchr(*envp, '=') + 1)};
    }
    return status;
}

}  // namespace

void openvpn_plugin_close_v1(openvpn_plugin_handle_t handle) {
    run_script(*static_cast<Probe*>(handle), "close", nullptr, "-", nullptr, nullptr);
}

#if INTERFACE_VERSION == 1
openvpn_plugin_handle_t openvpn_plugin_open_v1(unsigned* type_mask, const char** argv, const char** envp) {
    return open_probe(type_mask, argv, envp);
}

int openvpn_plugin_func_v1(openvpn_plugin_handle_t handle, int type, const char** argv, const char** envp) {
    return call_probe(handle, type, argv, envp, nullptr, "-", nullptr);
}
#else
void* openvpn_plugin_client_constructor_v1(openvpn_plugin_handle_t handle) {
    auto* context = static_cast<int*>(std::malloc(sizeof(int)));
    *context = ++static_cast<Probe*>(handle)->contexts;
    return context;
}

void openvpn_plugin_client_destructor_v1(openvpn_plugin_handle_t handle, void* per_client_context) {
    run_script(*static_cast<Probe*>(handle), "forget", per_client_context, "-", nullptr, nullptr);
    std::free(per_client_context);
}
#endif

#if INTERFACE_VERSION == 2
openvpn_plugin_handle_t openvpn_plugin_open_v2(unsigned* type_mask, const char** argv, const char** envp,
                                               openvpn_plugin_string_list** /*return_list*/) {
    return open_probe(type_mask, argv, envp);
}

int openvpn_plugin_func_v2(openvpn_plugin_handle_t handle, int type, const char** argv, const char** envp,
                           void* per_client_context, openvpn_plugin_string_list** return_list) {
    return call_probe(handle, type, argv, envp, per_client_context, "-", return_list);
}
#elif INTERFACE_VERSION >= 3
int openvpn_plugin_min_version_required_v1() {
    return INTERFACE_VERSION;
}

int openvpn_plugin_open_v3(int version, const openvpn_plugin_args_open_in* arguments,
                           openvpn_plugin_args_open_return* retptr) {
    if (version != OPENVPN_PLUGINv3_STRUCTVER || arguments->ssl_api != SSLAPI_OPENSSL) return OPENVPN_PLUGIN_FUNC_ERROR;
    const openvpn_plugin_callbacks& host = *arguments->callbacks;
    char* encoded = nullptr;
    char decoded[word_size] = {};
    host.plugin_base64_encode("hello", 5, &encoded);
    const int sizes[] = {host.plugin_base64_decode(encoded, decoded, 4),
                         host.plugin_base64_decode(encoded, decoded, 5)};
    host.plugin_secure_memzero(decoded + 4, 1);
    host.plugin_log(PLOG_NOTE, "probe", "%u.%u %s %s %d %d", arguments->ovpn_version_major,
                    arguments->ovpn_version_minor, encoded, decoded, sizes[0], sizes[1]);
    std::free(encoded);

    unsigned mask = 0;
    retptr->handle = open_probe(&mask, arguments->argv, arguments->envp);
    retptr->type_mask = static_cast<int>(mask);
    return retptr->handle != nullptr ? OPENVPN_PLUGIN_FUNC_SUCCESS : OPENVPN_PLUGIN_FUNC_ERROR;
}

int openvpn_plugin_func_v3(int /*version*/, const openvpn_plugin_args_func_in* arguments,
                           openvpn_plugin_args_func_return* retptr) {
    char certificate[word_size] = "-";
    if (arguments->current_cert != nullptr) {
        const int used = std::snprintf(certificate, sizeof certificate, "%d", arguments->current_cert_depth);
        X509_NAME_oneline(X509_get_subject_name(arguments->current_cert), certificate + used, word_size - used);
    }
    return call_probe(arguments->handle, arguments->type, arguments->argv, arguments->envp,
                      arguments->per_client_context, certificate, retptr->return_list);
}
#endif
