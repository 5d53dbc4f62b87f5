# nghttp2 is linked statically, so that a task which speaks no HTTP/2 does not wait for it to load.
HOST_LIBS += -l:libnghttp2.a

# Debian has no kube-apiserver. Without KUBERNETES=FOLDER, the programs come from conda-forge.
KUBERNETES := $(BUILD)/kubernetes/bin

$(BUILD)/kubernetes/bin/kube-apiserver:
	@command -v micromamba >/dev/null || { \
		echo "Install micromamba, or give KUBERNETES=FOLDER with etcd, kube-apiserver and kubectl."; \
		exit 1; }
	micromamba create -y -q -p $(abspath $(BUILD))/kubernetes -c conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd

.PHONY: test-kubernetes
test-kubernetes:
	@+$(call prepare,test,all $(KUBERNETES)/kube-apiserver)
	KUBERNETES=$(abspath $(KUBERNETES)) $(PYTHON) tests/run.py \
		tests/e2e/network/with_kubernetes.py $(ARGS)
