"""Everyday Debian tools, driven by bash, print in the guest what they print on the host."""

import shutil

import pytest

from harness import SYSTEM_PATH, host

TOOLS = """
    awk basename cat chmod cmp cp cut date dd df diff du env find flock free git grep gzip head id
    install kill ln ls make mkdir mkfifo mktemp mv nice nohup nproc od openssl patch perl ps
    readlink realpath rm script sed seq setsid sh sha256sum sleep sort split stat stty sync tac tail
    tar tee timeout touch tr truncate tty uname uniq wc xargs xz yes
""".split()
LIBRARIES = ["/usr/lib/git-core", "/usr/lib/x86_64-linux-gnu/perl-base", "/usr/share/git-core"]

SCRIPTS = {
    "pipelines": "seq 200000 | tac | sort -n | uniq | tee >(wc -l >n; :) | sha256sum; cat n",
    "broken_pipe": "set +e; yes | head -n 2; echo ${PIPESTATUS[@]}",
    "redirections": """
        cat <<<here; diff <(echo a) <(echo b) || echo differ
        exec 7<>file; echo kept >&7; rm file; cat /dev/fd/7; echo out >/dev/stdout""",
    "jobs": """
        set -m; sleep 100 & kill -STOP $!; kill -CONT $!; kill %1; wait -f $! || echo $?
        trap 'echo trapped' USR1; kill -USR1 $$
        coproc cat; echo round trip >&${COPROC[1]}; read -r line <&${COPROC[0]}; echo $line""",
    "timeouts": """
        timeout 0.05 sleep 100 || echo $?; mkfifo fifo; read -t 0.05 <>fifo || echo $?
        nohup setsid -w nice env -i sh -c 'echo detached'""",
    "archives": """
        mkdir -p a/b; seq 9999 >a/b/n; ln a/b/n a/hard; ln -s b/n a/soft; mkfifo a/fifo
        truncate -s 1M a/sparse; chmod 750 a/b; touch -d 2001-02-03 a/b/n
        tar -cJSf a.txz a; mkdir c; tar -xpf a.txz -C c; cp -a c/a d; gzip -k d/sparse
        find d -mindepth 1 ! -type d -printf '%p %y %m %n %s %l\\n' | sort
        stat -c '%a %F' d/b; date -ur d/hard; cmp a/soft d/soft""",
    "text": """
        seq 50 | awk '{print | "sort -r"}' >old; cp old new; sed -i 's/4/four/' new
        diff -u old new >change || patch old change; cmp old new; grep -rc four old
        split -l 9 old part; ls part* | xargs -P 4 -n 1 wc -l | sort
        dd if=/dev/zero bs=1k count=3 seek=2 of=zeros status=none; od -c zeros""",
    "make": """
        printf 'all: a b c\\n\\t@cat $^\\na b c:\\n\\t@$(MAKE) -s $@.in; cp $@.in $@\\n' >Makefile
        printf '%%.in:\\n\\techo $* >$@\\n' >>Makefile
        make -j 3; make -q a && echo fresh""",
    "perl": """
        perl -MPOSIX -MFcntl=:flock -MIO::Socket::UNIX -e '
            my $server = IO::Socket::UNIX->new(Local => "socket", Listen => 1) or die $!;
            if (!fork) { print {IO::Socket::UNIX->new(Peer => "socket")} "hello\\n"; exit 3 }
            print readline $server->accept; wait; print $? >> 8, `echo " ticks"`;
            open my $file, ">", "lock" or die; flock $file, LOCK_EX or die;
            print system("flock -n lock true") >> 8, "\\n"'""",
    "git": """
        export GIT_{AUTHOR,COMMITTER}_{NAME=T,EMAIL=t@example.com,DATE=2001-02-03T00:00:00Z}
        git init -q -b main one; cd one; seq 999 >n; git add n; git commit -qm one
        git checkout -qb side; sed -i 1d n; git commit -qam two
        git checkout -q main; echo end >>n; git commit -qam three; git merge -q side -m merge
        git gc -q; git clone -q "file://$PWD" ../two; cd ../two; git fsck; git log --oneline""",
    "terminal": "script -qec 'stty rows 9 cols 70; stty size; tty | cut -c-9' /dev/null </dev/null",
    "system": """
        uname -sm; ps -o comm= -p $$; readlink /proc/self/exe; df . | wc -l; free | cut -c-4
        test $(nproc) -ge 1; du -s . >/dev/null; sync; id -un >/dev/null; ulimit -n 99; ulimit -n
        openssl rand 99 | wc -c""",
}
ENVIRONMENT = {"PATH": SYSTEM_PATH, "LANG": "C", "TZ": "UTC", "SHELL": "/bin/bash"}


@pytest.fixture(scope="module")
def image(module_cordon):
    files = [shutil.which(tool, path=SYSTEM_PATH) for tool in TOOLS]
    spec = module_cordon.spec("/bin/bash", files=[*files, "/bin/sh", *LIBRARIES], env=ENVIRONMENT,
                              workdir="/tmp", spawn=True)
    return module_cordon.build(spec)[0]


@pytest.mark.parametrize("name", SCRIPTS)
def test_same_output(cordon, image, name):
    args = ["-ec", f"umask 022; mkdir work; cd work; export HOME=$PWD\n{SCRIPTS[name]}"]
    expected = host("/bin/bash", *args, cwd=cordon.folder, env=ENVIRONMENT).expect().out
    assert expected
    assert cordon.run(image, "--", *args).expect().out == expected
