#compdef fairwarp
# zsh loads this at the first Tab. The command's own script then takes over, beginning with that Tab.
source <(fairwarp completions zsh)
_normal
