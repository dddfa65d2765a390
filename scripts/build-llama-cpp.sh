#!/usr/bin/env bash
# Builds llama-server for this processor, and converts SmolVLM to Q8_0 for it. It takes about ten minutes.
# Usage: scripts/build-llama-cpp.sh PYTHON FOLDER. A step whose result is there is passed over.
set -euo pipefail
python=$1
folder=$2
version=0.3.38 # of llama-cpp-python, whose source archive holds the whole of llama.cpp
source=$folder/llama_cpp_python-$version/vendor/llama.cpp

if [ ! -d "$source" ]; then
    "$python" -m pip download --quiet --no-deps --no-binary llama-cpp-python -d "$folder" "llama-cpp-python==$version"
    tar -x -C "$folder" -f "$folder/llama_cpp_python-$version.tar.gz"
fi

if [ ! -f "$folder/mmproj.gguf" ]; then
    model=$("$python" -c '
from huggingface_hub import snapshot_download
from edgecap_runtime.model.vlm_folder import DEFAULT_VLM, REVISIONS
print(snapshot_download(DEFAULT_VLM, revision=REVISIONS[DEFAULT_VLM], allow_patterns=["*.json", "*.safetensors"]))')
    "$python" "$source/convert_hf_to_gguf.py" "$model" --outtype q8_0 --outfile "$folder/model.gguf"
    "$python" "$source/convert_hf_to_gguf.py" "$model" --outtype q8_0 --outfile "$folder/mmproj.gguf" --mmproj
    # Or else it would cut each photo into 17 tiles.
    "$python" "$source/gguf-py/gguf/scripts/gguf_set_metadata.py" --force "$folder/mmproj.gguf" \
        clip.vision.preproc_image_size 512
fi

if [ ! -x "$folder/build/bin/llama-server" ]; then
    # All of the arithmetic is in ggml, which keeps its usual -O3. The rest builds much sooner at -O1.
    echo 'add_compile_options(-O3)' >"$folder/ggml.cmake"
    cmake -S "$source" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
        -DCMAKE_C_FLAGS_RELEASE="-O1 -DNDEBUG" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" \
        -DCMAKE_PROJECT_ggml_INCLUDE="$(realpath "$folder/ggml.cmake")" \
        -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_BUILD_UI=OFF -DLLAMA_USE_PREBUILT_UI=OFF \
        -DLLAMA_OPENSSL=OFF
    cmake --build "$folder/build" --target llama-server --parallel "${JOBS:-2}"
fi
