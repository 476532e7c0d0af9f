//go:build e2e

package e2e_test

import "syscall"

func init() {
	endWithTests = func(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
}
