# The tests that depend most on the KVM backend, and `cordon check`, on VT-x under Bochs. Running
# the cases of tests/linux on the rig's own kernel would show nothing, and take minutes.

.PHONY: test-vmx
test-vmx:
	@+$(call prepare,test vmx,e2e-programs)
	@$(PYTHON) tests/run.py --vmx -m svm_quick tests/vmx tests/e2e \
		--deselect tests/e2e/guest/test_linux.py::test_host $(ARGS)
