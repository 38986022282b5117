# Runs examples/train.py on two nodes, against the release "jagfeed" of the chart. It needs:
# - an image of yours, with PyTorch, jagfeed, and examples/ as /examples
# - a claim "checkpoints" that all of its Pods can mount
# - a sealed dataset "text", with a field "text"
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  # Change these two and --nnodes together.
  completions: 2
  parallelism: 2
  # A failure ends every node. They start again from the checkpoint, which has the loader's cursor.
  backoffLimit: 12
  template:
    metadata:
      labels:
        jagfeed-client: "true"
    spec:
      subdomain: train
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: train
          image: jagfeed-trainer:0.1.0
          command:
            - sh
            - -c
            - >-
              exec torchrun --nnodes 2 --nproc-per-node 1 --node-rank "$JOB_COMPLETION_INDEX"
              --master-addr train-0.train --master-port 29500
              /examples/train.py --checkpoint /checkpoints/model.pt
              --token-file /run/jagfeed/tokens/readers --ca-file /run/jagfeed/tls/ca.crt
              --dataset text --shards $SHARDS
          env:
            - name: SHARDS
              valueFrom:
                configMapKeyRef: {name: jagfeed-addresses, key: read}
            # PyTorch asks for the user's name, and this one has none.
            - {name: USER, value: train}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
            - {name: tls, mountPath: /run/jagfeed/tls, readOnly: true}
            - {name: tokens, mountPath: /run/jagfeed/tokens, readOnly: true}
      volumes:
        - name: checkpoints
          persistentVolumeClaim: {claimName: checkpoints}
        # Neither the servers' key nor a token that can write.
        - name: tls
          secret:
            secretName: jagfeed-tls
            items: [{key: ca.crt, path: ca.crt}]
        - name: tokens
          secret:
            secretName: jagfeed-tokens
            items: [{key: readers, path: readers}]
