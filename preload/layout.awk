# Turns layout.txt into a linker script.
BEGIN { print "SECTIONS { .text.busy : {" }
!/^#/ {
  for (word = 1; word <= NF; ++word) {
    mangled = ""
    count = split($word, parts, "::")
    for (i = 1; i <= count; ++i) mangled = mangled length(parts[i]) parts[i]
    # Only libc's functions have names in lower case alone.
    print $word ~ /^[a-z0-9_]+$/ ? "*(.text." $word ")" : "*(.text._Z*" mangled "*)"
  }
}
END {
  print "} } INSERT BEFORE .text;"
  # With the large arrays out of the way, the small variables share a few pages.
  print "SECTIONS { .bss.large : { *(.bss._Z*7reserveE .bss._Z*5slotsE .bss._Z*7closersE"
  print "  .bss._Z*4bitsE .bss._Z*12helper_stackE .bss._Z*6leavesE .bss._Z*7leaves_E"
  print "  .bss._Z*7historyE) } } INSERT AFTER .bss;"
}
