
# Completes what follows `--` as a command line of its own.
function __fish_vramp_program
    set -l words (commandline -opc)
    set -e words[1..(contains -i -- -- $words)]
    complete -C (string join -- ' ' (string escape -- $words) (commandline -ct) | string collect -a)
end

complete -c vramp -n '__fish_vramp_using_subcommand run; and contains -- -- (commandline -opc)' -f -a '(__fish_vramp_program)'
complete -c vramp -n '__fish_vramp_using_subcommand completions' -f -a 'bash zsh fish'
