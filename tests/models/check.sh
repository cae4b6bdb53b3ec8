#!/bin/sh
# check.sh MODEL FOLDER: searches every state of the model, and then breaks it in each way that it offers.
set -eu
model=$(realpath "$1")
name=$(basename "$model" .pml)
folder=$2

# Leaves the verifier's report, and the trail of any error, in FOLDER/VARIANT.
search() (
    variant=$1 optimisation=$2
    rm -rf "${folder:?}/$variant"
    mkdir -p "$folder/$variant"
    cd "$folder/$variant"
    cp "$model" "$(dirname "$model")"/*.inc .
    spin "-D$variant" -a "$name.pml" >report 2>&1 &&
        gcc -w "$optimisation" -DSAFETY -DNOFAIR -DMEMLIM=1024 pan.c -o pan >>report 2>&1 &&
        ./pan -n -w22 -m20000 >>report 2>&1
)

reports() {
    grep -Eq "$2" "$folder/$1/report"
}

fail() {
    cat "$folder/$1/report"
    echo "$name: $2; see $folder/$1"
    exit 1
}

search SOUND -O1 || fail SOUND "the model does not run"
reports SOUND 'errors: 0$' || fail SOUND "the protocol is faulty"
if reports SOUND 'Search not completed|too small|MEMLIM bound'; then
    fail SOUND "the search was not exhaustive"
fi

switches=$(grep -Eo 'BREAK_[A-Z_]+' "$model" | sort -u)
[ -n "$switches" ] || fail SOUND "the model has no switch that breaks it"
for switch in $switches; do
    search "$switch" -O0 || fail "$switch" "the model does not run"
    reports "$switch" '^pan:1: assertion violated' || fail "$switch" "$switch was not caught"
    if reports "$switch" 'invalid array index'; then
        fail "$switch" "$switch broke the model, and not the protocol"
    fi
done
echo "$name: $(awk '/states, stored/ {print $1}' "$folder/SOUND/report") states verified," \
    "$(echo "$switches" | wc -l) breaks caught"
