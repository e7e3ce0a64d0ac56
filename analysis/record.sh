#!/usr/bin/env bash
# Runs or resumes the recorded runs, or those named. See runs/recorded/README.md.
set -euo pipefail
cd "$(dirname "$0")/.."

revision() {
  case $1 in
    135M) echo 12fd25f77366fa6b3b4b768ec3050bf629380bac ;;
    360M) echo a10cc1512eabd3dde888204e902eca88bddb4951 ;;
    1.7B) echo 31b70e2e869a7173562077fd711b654946d38674 ;;
  esac
}

import_model() {
  local size=$1 name=$2 folder
  folder=$(mktemp -d)
  hf download "HuggingFaceTB/SmolLM2-$size-Instruct" --revision "$(revision "$size")" \
    --include '*.json' --include merges.txt --include model.safetensors --local-dir "$folder/model"
  cat >"$folder/Modelfile" <<'END'
FROM ./model
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
PARAMETER num_thread 1
END
  ollama create "$name" -q q8_0 -f "$folder/Modelfile"
  rm -r "$folder"
}

record() {
  local run=$1 protocol=$1 size=135M name
  if [[ $run == benchmark-* ]]; then
    protocol=benchmark size=${run#benchmark-}
  fi
  name=smollm2-$(tr '[:upper:]' '[:lower:]' <<<"$size")
  ollama show "$name" >/dev/null 2>&1 || import_model "$size" "$name"
  dcf run-study "$protocol" --model "ollama_chat/$name" --small-model --out "runs/recorded/$run" \
    --api-base "http://${OLLAMA_HOST:-127.0.0.1:11434}" \
    --note "HuggingFaceTB/SmolLM2-$size-Instruct, revision $(revision "$size"), quantised to q8_0." \
    --note "Served on a CPU by Ollama $(ollama --version | awk '{print $NF; exit}')."
}

(($#)) || set -- explicit-falsification optional-predict integrated-consequences benchmark-{135M,360M,1.7B}
for run; do
  record "$run"
done
