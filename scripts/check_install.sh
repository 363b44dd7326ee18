#!/usr/bin/env bash
# Install from a wheel, and then from a git URL, into an empty environment outside the
# checkout, and run the main job with each. Name a model to check the extra 'local' too.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
model=${1:-baseline:lookup}
extra=${1:+[local]}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH

"${PYTHON:-python3}" -m venv environment
PATH=$scratch/environment/bin:$PATH
install() { pip install --quiet --no-compile --constraint "$checkout/constraints.txt" "$@"; }

main_job() {
  mkdir "$1" && cd "$1"
  chartground build statements --records sample:70 --ratios 60/15/25 --out bench
  chartground audit bench
  chartground eval bench --model "$model" --limit 16 --out run
  chartground report run --out report.html
  chartground review bench --out review.html
  if [ -n "$extra" ]; then
    chartground train sft bench --model "$model" --max-steps 1 --no-validation --out adapter
  fi
  cd ..
} >/dev/null

pip wheel --quiet --no-deps --wheel-dir wheels "$checkout"
install "$(echo wheels/*.whl)$extra"
main_job from-wheel

if [ -z "$extra" ]; then
  if pip show --quiet torch 2>/dev/null; then
    echo "The plain install brought torch." >&2
    exit 1
  fi
  refusal=$(chartground eval from-wheel/bench --model some/model --out local 2>&1 || true)
  grep -qF '[local]' <<<"$refusal" || { echo "The extra is not named: $refusal" >&2; exit 1; }
fi

pip uninstall --quiet --yes chartground
# A repository of its own, so that uncommitted work is checked too.
git init --quiet repository
cp -r "$checkout"/{src,pyproject.toml,README.md,LICENSE,.gitignore} repository
git -C repository add .
git -C repository -c user.name=check -c user.email=check@localhost commit --quiet --message Check
install "git+file://$scratch/repository"
main_job from-git
echo "Both installs work."
