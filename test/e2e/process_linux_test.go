//go:build e2e

package e2e_test

import "syscall"

func init() { endWithTests = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
