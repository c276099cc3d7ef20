// Loads the library built from a CUDA source, and finds its shared variables.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>

#include "machine.hpp"

namespace emulator {
namespace {

// They lie beside this library.
std::filesystem::path library_of(const std::string& source) {
    Dl_info self;
    dladdr(reinterpret_cast<void*>(&load_image), &self);
    return std::filesystem::path(self.dli_fname).replace_filename(source + ".so");
}

template <class T>
std::vector<T> read_array(std::ifstream& file, size_t offset, size_t count) {
    std::vector<T> items(count);
    file.seekg(std::streamoff(offset));
    file.read(reinterpret_cast<char*>(items.data()), std::streamsize(count * sizeof(T)));
    return items;
}

// A shared variable is a function's static that has no initial value.
void read_symbols(const std::filesystem::path& path, Image& image) {
    std::ifstream file(path, std::ios::binary);
    const auto header = read_array<Elf64_Ehdr>(file, 0, 1)[0];
    const auto sections = read_array<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
    for (const Elf64_Shdr& section : sections) {
        image.whole.size = std::max(image.whole.size, section.sh_addr + section.sh_size);
    }
    const auto& table = *std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    const auto& strings = sections[table.sh_link];
    const auto names = read_array<char>(file, strings.sh_offset, strings.sh_size);
    const size_t count = table.sh_size / sizeof(Elf64_Sym);
    for (const Elf64_Sym& symbol : read_array<Elf64_Sym>(file, table.sh_offset, count)) {
        const bool is_local_static = std::string_view(&names[symbol.st_name]).starts_with("_ZZ");
        if (is_local_static && sections[symbol.st_shndx].sh_type == SHT_NOBITS) {
            image.shared_variables.push_back({image.whole.start + symbol.st_value, symbol.st_size});
        }
    }
}

}  // namespace

const Image* load_image(const std::string& source) {
    static auto& images = *new std::map<std::string, Image>;
    if (images.contains(source)) return &images[source];
    const auto path = library_of(source);
    void* library = dlopen(path.c_str(), RTLD_NOW);
    if (!library) {
        std::fprintf(stderr, "emulator: %s; run `make emulator`\n", dlerror());
        return nullptr;
    }
    link_map* mapping;
    dlinfo(library, RTLD_DI_LINKMAP, &mapping);
    Image& image = images[source] = {library, {mapping->l_addr, 0}, {}};
    read_symbols(path, image);
    return &image;
}

}  // namespace emulator
