#!/bin/sh
# Usage: manual.sh PAGE VERSION SUMMARY SOURCE...
# Prints the manual page PAGE (such as paddock.1). A SOURCE is a page of docs/, or a program, which gives its --help.
set -eu

page=$1 version=$2 summary=$3
shift 3

quote() {
    printf '%s\n' '' "$1" '' '```' "$2" '```' ''
}

from_help() {
    overview=$("$1" --help)
    quote '# SYNOPSIS' "$overview"
    commands=$(echo "$overview" | sed -nE '/^Commands:/,/^$/s/^  ([a-z-]+).*/\1/p')
    [ -z "$commands" ] || echo '# COMMANDS'
    for command in $commands; do
        help=$("$1" "$command" --help)
        quote "## $command" "$help"
    done
}

# Headings move up a level. A table would be too wide for a terminal, so each of its rows becomes a tagged paragraph.
from_document() {
    sed -E 's/\[([^]]+)\]\([^)]+\)/\1/g; s|<sup>([^<]*)</sup>|^\1|g' "$1" | awk '
        /^```/ { quoted = !quoted }
        quoted { print; next }
        /^# / { print "# DESCRIPTION"; next }
        /^## / { gsub(/`/, ""); print toupper(substr($0, 2)); next }
        /^###/ { print substr($0, 2); next }
        !/^\|/ { columns = 0; print; next }
        /^\|[-|: ]+$/ { next }
        { gsub(/\\\|/, "\\&#124;") }
        !columns {
            columns = split($0, titles, / *\| */) - 1
            if (columns == 3 && titles[2] != "")
                printf "*%s:*\n\n", titles[2]
            next
        }
        {
            split($0, cells, / *\| */)
            text = ""
            for (i = 3; i <= columns; i++)
                if (cells[i] != "")
                    text = text (text ? "  \n  " : "") (columns > 3 ? "*" titles[i] ":* " : "") cells[i]
            printf "%s\n: %s\n\n", cells[2], text
        }'
}

text=$(
    printf '# NAME\n\n%s - %s\n\n' "${page%.*}" "$summary"
    for source; do
        case $source in
        *.md) from_document "$source" ;;
        *) from_help "$source" ;;
        esac
    done
    printf '\n# SEE ALSO\n\n'
    printf '**%s**\n' 'paddock(1)' 'paddock.yaml(5)' 'systemctl(1)' | grep -vF "*${page%.*}(" | sed '$!s/$/,/'
)
printf '%s\n' "$text" | lowdown -s -Tman --out-no-smarty --parse-no-super --parse-no-autolink \
    -M "title=${page%.*}" -M "section=${page##*.}" -M "source=Paddock $version" \
    -M "date=$(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)" |
    sed -E 's/\\f\[?C([BI]+)\]?/\\f[\1]/g; s/\\f\[?CR?\]?/\\fB/g; /^\.ft CR?$/d; /^\.ft$/d'
