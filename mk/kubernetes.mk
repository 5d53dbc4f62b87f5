# `make test-kubernetes`: cordon-oci in a real cluster of one node.

KUBERNETES_VERSION := 1.34.3

# A folder with etcd, kubectl, the kubelet and the control plane. By default, conda-forge's builds.
KUBERNETES := $(BUILD)/kubernetes/bin

$(BUILD)/kubernetes/bin/kubelet:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or give KUBERNETES=FOLDER" >&2; exit 1; }
	micromamba create -q -y -p $(abspath $(BUILD)/kubernetes) -c conda-forge etcd \
		$(patsubst %,kubernetes-%=$(KUBERNETES_VERSION),client node server)

.PHONY: test-kubernetes
test-kubernetes:
	@+$(call prepare,test containerd kubernetes,all $(KUBERNETES)/kubelet)
	$(if $(filter 0,$(shell id -u)),,sudo) env KUBERNETES=$(abspath $(KUBERNETES)) \
		tests/private-node $(PYTHON) -B tests/run.py -n0 tests/e2e/clients/with_kubernetes.py $(ARGS)
