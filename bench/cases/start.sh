#!/bin/bash
# Cold start, with verification and the jail on, beside a bare KVM machine and a namespace sandbox.

bubblewrap=(bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc)

image empty <<<"program: $PROGRAMS/empty"
add 'no sandbox' "$PROGRAMS/empty"
add 'KVM floor' "$PROGRAMS/floor"
add bubblewrap --against 'KVM floor' "${bubblewrap[@]}" "$PROGRAMS/empty"
add 'cordon, image' --against 'KVM floor' --within 4 "$CORDON" run empty.img
add 'cordon, cached spec' --against 'KVM floor' "$CORDON" run --source "$PROGRAMS" empty.yaml
measure 'An empty static program' 500

image python <<'END'
program: /usr/bin/python3
args: [-c, pass]
files: [/usr/lib/python3.11]
END
# The image has none of the add-ons in /usr/lib/python3, so bubblewrap hides them too.
add 'no sandbox' /usr/bin/python3 -c pass
add bubblewrap "${bubblewrap[@]}" --tmpfs /usr/lib/python3 /usr/bin/python3 -c pass
add 'cordon, image' --against bubblewrap --within 4 "$CORDON" run python.img
add 'cordon, cached spec' --against bubblewrap "$CORDON" run python.yaml
measure 'python3 -c pass' 200
