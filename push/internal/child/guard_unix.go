//go:build unix

package child

import (
	"fmt"
	"io"
	"os/exec"
	"sync"
	"syscall"
)

// guardScript keeps a list of process groups, and kills them when its input
// ends. That happens however this process dies, and no system call does it for
// grandchildren. It is given nothing but numbers.
const guardScript = `trap '' HUP INT TERM
groups=' '
while read -r change id; do
	case $change in
	add) groups="$groups$id " ;;
	remove) groups="${groups%% $id *} ${groups#* $id }" ;;
	esac
done
for id in $groups; do kill -s KILL -- "-$id"; done`

// guardian runs guardScript while anyone holds it. Without /bin/sh it does nothing.
type guardian struct {
	mu      sync.Mutex
	holders int
	groups  map[int]bool
	cmd     *exec.Cmd
	input   io.WriteCloser
}

var guard = guardian{groups: map[int]bool{}}

// Hold keeps the helper that guards children running between one child and the
// next, until release is called.
func Hold() (release func()) {
	guard.mu.Lock()
	defer guard.mu.Unlock()
	guard.holders++
	return sync.OnceFunc(func() {
		guard.mu.Lock()
		defer guard.mu.Unlock()
		guard.holders--
		guard.stopIfIdle()
	})
}

func (g *guardian) add(group int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.groups[group] = true; !g.tell("add", group) {
		g.start()
	}
}

func (g *guardian) remove(group int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.groups, group)
	g.tell("remove", group)
	g.stopIfIdle()
}

func (g *guardian) tell(change string, group int) bool {
	if g.cmd == nil {
		return false
	}
	_, err := fmt.Fprintln(g.input, change, group)
	return err == nil
}

// start also replaces a guard that was killed.
func (g *guardian) start() {
	g.stop()
	cmd := exec.Command("/bin/sh", "-c", guardScript, "spout-guard")
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{}, "/", &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return
	}
	g.cmd, g.input = cmd, input
	for group := range g.groups {
		g.tell("add", group)
	}
}

func (g *guardian) stopIfIdle() {
	if g.holders == 0 && len(g.groups) == 0 {
		g.stop()
	}
}

func (g *guardian) stop() {
	if g.cmd != nil {
		_ = g.cmd.Process.Kill()
		_ = g.cmd.Wait()
		g.cmd = nil
	}
}
