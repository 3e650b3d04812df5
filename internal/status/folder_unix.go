//go:build unix

package status

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"example.com/halfway/internal/fault"
)

// The user's folder depends on no variable, so that a login shell, cron and sudo
// agree on it, and its path is short enough for a socket.
const userPrefix = "/tmp/halfway-"

func userFolder() string { return userPrefix + strconv.Itoa(os.Geteuid()) }

// allFolders are those of every user, and of system services.
func allFolders() []string {
	users, _ := filepath.Glob(userPrefix + "[0-9]*")
	services, _ := filepath.Glob("/var/run/halfway*")
	return append(users, services...)
}

func seesAll() bool { return os.Geteuid() == 0 }

// checkOwn refuses a folder that someone else has put there, or can change.
func checkOwn(folder string) error {
	info, err := os.Lstat(folder)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Geteuid() || !info.IsDir() || info.Mode().Perm()&0o022 != 0 {
		return fault.New(fault.Conflict, "%s is not a folder that only this user can change; remove it, or set %s", folder, FolderVariable)
	}
	return nil
}

func owner(path string) string {
	var stat syscall.Stat_t
	if syscall.Lstat(path, &stat) != nil {
		return ""
	}
	id := strconv.Itoa(int(stat.Uid))
	if account, err := user.LookupId(id); err == nil {
		return account.Username
	}
	return id
}

func alive(pid int) bool { return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func abandoned(dialErr error) bool { return errors.Is(dialErr, syscall.ECONNREFUSED) }
