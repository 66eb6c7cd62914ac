"""Runs this machine's programs in a Linux guest under Bochs, which emulates many x86-64 CPUs."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

BOOT_FILES = ["/usr/lib/ISOLINUX/isolinux.bin", "/usr/lib/syslinux/modules/bios/ldlinux.c32"]

# Bochs has had faults in the features that are cleared here, which stop the kernel on Ice Lake.
BOOT_MENU = """default linux
label linux
  kernel vmlinuz
  append initrd=initrd console=ttyS0,115200 quiet mitigations=off nokaslr cryptomgr.notests \
clearcpuid=xsaves,xsavec,pku,fsrm
"""

MACHINE = """cpu: model={cpu}, ips=200000000, reset_on_triple_fault=0
romimage: file={bochs}/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file={bochs}/usr/share/vgabios/vgabios.bin
memory: guest=768, host=768
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=serial.txt
display_library: term
speaker: enabled=0
sound: driver=dummy
panic: action=fatal
log: bochs.log
"""

# The pause lets the console send its last lines before the power goes.
INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev /proc /sys /tmp
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
export HOME=/tmp TENON_PLUGIN_TUNE=false
run() {{ name=$1; shift; "$@" >/tmp/out 2>/tmp/err; status=$?
  echo "<begin $name>"; cat /tmp/out; echo "<end $status>"; cat /tmp/err; }}
{commands}
sleep 1
poweroff -f
"""


def _copy_into(root, files):
    """Each keeps its path, and brings the libraries that it needs."""
    linked = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
    for file in {*map(str, files), *re.findall(r"(/\S+) \(0x", linked)}:
        copy = root / os.path.normpath(file).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def _make_boot_image(folder, kernel, files, commands):
    root, disc = folder / "root", folder / "disc"
    _copy_into(root, ["/bin/busybox", *files])
    lines = [shlex.join(["run", name, *map(str, words)]) for name, words in commands.items()]
    (root / "init").write_text(INIT.format(commands="\n".join(lines)))
    (root / "init").chmod(0o755)

    disc.mkdir()
    with open(disc / "initrd", "wb") as initrd:
        archive = "find . | busybox cpio -o -H newc"
        subprocess.run(archive, shell=True, cwd=root, stdout=initrd, check=True)
    for file in [kernel, *BOOT_FILES]:
        shutil.copy(file, disc)
    (disc / "isolinux.cfg").write_text(BOOT_MENU)
    boot = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    subprocess.run(["xorrisofs", "-quiet", *boot, "-o", folder / "boot.iso", disc], check=True)


def run_in_guest(folder: Path, cpu, emulator_files, files, commands):
    """Boots with copies of `files`, and returns the output of each command, by its name.

    All of them must succeed. `folder` is left with the logs.
    """
    _make_boot_image(folder, emulator_files / "vmlinuz", files, commands)
    root = emulator_files / "bochs"
    libraries = root / "usr/lib/x86_64-linux-gnu"
    (folder / "bochsrc").write_text(MACHINE.format(cpu=cpu, bochs=root))
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    # Bochs exits with 1 however the guest ended.
    bochs = subprocess.run(
        [*loader, root / "usr/bin/bochs-bin", "-q", "-f", "bochsrc"],
        cwd=folder,
        env={**os.environ, "TERM": "vt100", "LTDL_LIBRARY_PATH": str(libraries / "bochs/plugins")},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=3600,
    )
    serial = folder / "serial.txt"
    console = serial.read_text(errors="replace") if serial.exists() else ""
    outputs = {
        name: output
        for name, output, status in re.findall(r"<begin (\S+)>\n(.*?)<end (\d+)>", console, re.S)
        if status == "0"
    }
    assert outputs.keys() == commands.keys(), f"{console[-4000:]}\n{bochs.stderr[-1000:]!r}"
    return outputs
