workspace(name = "npuref")

load("//third_party:registry.bzl", "registry")
load("//third_party:repositories.bzl", "npuref_repositories")

npuref_repositories()

register_toolchains("@npuref_toolchain//:toolchain")

registry(name = "npuref_registry")
