# One run on Kubernetes, with KubeRay 1.6 or later. Set the image (deploy/Dockerfile), then:
#     kubectl apply -f deploy/kuberay-job.yaml
# The run folder lands on the volume p2prec-runs, which only the head mounts.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: p2prec-runs
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 20Gi
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: p2prec
  annotations:
    # KubeRay's own `ray start` would contact cloud metadata services.
    ray.io/overwrite-container-cmd: "true"
spec:
  # A retry gets a new cluster, and continues from the last checkpoint.
  backoffLimit: 2
  entrypoint: >-
    sh -c 'if test -e /runs/first/config.toml;
    then p2prec resume /runs/first --address $POD_IP:6379;
    else p2prec run --attack pamn --defense ucsu --out /runs/first --address $POD_IP:6379;
    fi'
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          securityContext:
            fsGroup: 1000
          containers:
            - name: head
              # Not :latest, which KubeRay's submitter pod would always try to pull.
              image: &image p2prec:local
              imagePullPolicy: IfNotPresent
              command: [/opt/p2prec/bin/python, -m, p2prec.runtime.node]
              args:
                - --ip=$(POD_IP)
                - --num-cpus=4
                - --include-dashboard=true
                - --dashboard-host=0.0.0.0
              env: &env
                - name: POD_IP
                  valueFrom:
                    fieldRef:
                      fieldPath: status.podIP
              resources: &resources
                limits: {cpu: "4", memory: 16Gi}
                requests: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim:
                claimName: p2prec-runs
    workerGroupSpecs:
      - groupName: peers
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                imagePullPolicy: IfNotPresent
                # KubeRay puts the head's service name in FQ_RAY_IP.
                command: [/bin/sh, -c]
                args:
                  - >-
                    exec /opt/p2prec/bin/python -m p2prec.runtime.node
                    --ip="$POD_IP" --join="$FQ_RAY_IP:6379" --num-cpus=4
                env: *env
                resources: *resources
