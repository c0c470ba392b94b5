<!-- A seven-joint arm with a parallel gripper on a table, seen by five cameras.
     The table top is the plane z = 0. tasks.py adds each task's objects.
     Geoms of the class `trim` have no mass and touch nothing, so they leave the physics alone. -->
<mujoco model="sim_assets_arm">
  <compiler angle="radian" autolimits="true"/>
  <option integrator="implicitfast" cone="elliptic" impratio="10"/>
  <statistic extent="1.2" center="0.4 0 0.2"/>
  <visual>
    <headlight ambient="0.36 0.36 0.38" diffuse="0.18 0.18 0.18" specular="0 0 0"/>
    <!-- The shadow map covers the whole table. Beyond its edge, shadows end or break into specks. -->
    <map znear="0.01" zfar="12" shadowscale="0.85"/>
    <quality numslices="16" numstacks="6" numquads="1"/>
  </visual>

  <asset>
    <texture type="skybox" builtin="gradient" width="32" height="32"
             rgb1="0.62 0.68 0.76" rgb2="0.30 0.34 0.40"/>
    <texture name="tiles" type="2d" builtin="checker" width="128" height="128"
             rgb1="0.40 0.43 0.47" rgb2="0.35 0.38 0.43" mark="edge" markrgb="0.24 0.26 0.29"/>
    <!-- Random dots, drawn out along x into a grain. -->
    <texture name="grain" type="2d" builtin="flat" width="6" height="384"
             rgb1="0.80 0.65 0.46" rgb2="0.80 0.65 0.46" mark="random" random="0.4" markrgb="0.72 0.55 0.36"/>
    <material name="floor" texture="tiles" texrepeat="10 10" specular="0" metallic="0" roughness="0.6"/>
    <material name="table" texture="grain" specular="0.05" metallic="0" roughness="0.35"/>
    <material name="shell" rgba="0.90 0.90 0.91 1" specular="0.3" metallic="0" roughness="0.25"/>
    <material name="hub" rgba="0.93 0.50 0.13 1" specular="0.3" metallic="0" roughness="0.3"/>
    <material name="rubber" rgba="0.16 0.17 0.19 1" specular="0.1" metallic="0" roughness="0.85"/>
    <material name="steel" rgba="0.72 0.74 0.77 1" specular="0.9" shininess="0.6" metallic="1" roughness="0.3"/>
    <material name="chrome" rgba="0.82 0.83 0.85 1" specular="1" shininess="0.9" metallic="1" roughness="0.08"/>
    <material name="brass" rgba="0.85 0.66 0.32 1" specular="1" shininess="0.7" metallic="1" roughness="0.2"/>
    <material name="glass" rgba="0.88 0.96 0.98 0.25" specular="1" shininess="1" metallic="0" roughness="0"/>
    <!-- These two take their colour from the geom. -->
    <material name="cube" specular="0.3" metallic="0" roughness="0.35"/>
    <material name="tray" specular="0.5" metallic="0" roughness="0.3"/>
    <!-- A ring with a square section, stretched into the wall of a tumbler. -->
    <mesh name="tumbler" builtin="supertorus" params="24 0.05 0.2 1" scale="0.04 0.04 1.1"/>
  </asset>

  <default>
    <default class="arm">
      <joint armature="0.2" damping="2" range="-2.9 2.9"/>
      <geom material="shell" contype="0" conaffinity="0" density="500"/>
      <position kp="3000" kv="110" ctrlrange="-2.9 2.9" forcerange="-120 120"/>
    </default>
    <default class="finger">
      <joint type="slide" range="0 0.04" armature="0.1" damping="4"/>
      <geom type="box" material="rubber" contype="2" conaffinity="1" condim="4"
            friction="1.2 0.01 0.001" solref="0.006 1"/>
      <position kp="400" kv="15" ctrlrange="0 0.04" forcerange="-15 15"/>
    </default>
    <default class="trim">
      <geom type="cylinder" contype="0" conaffinity="0" mass="0" material="chrome"/>
    </default>
  </default>

  <worldbody>
    <light name="key" type="spot" pos="1.2 -0.9 2.0" mode="targetbody" target="focus" cutoff="30"
           exponent="1" diffuse="0.62 0.60 0.56" specular="0.2 0.2 0.2" castshadow="true"/>
    <body name="focus" pos="0.38 0 0.17"/>
    <!-- These two would fill the shadow map, for a shadow that the table hides from the cameras. -->
    <geom name="floor" type="plane" pos="0 0 -0.7" size="6 6 6" material="floor" castshadow="false"/>
    <geom name="table" type="box" pos="0.35 0 -0.025" size="0.55 0.55 0.025" material="table" castshadow="false"/>
    <geom name="glass" class="trim" type="mesh" mesh="tumbler" pos="0.2 -0.3 0.0555" material="glass"/>
    <geom name="ball" class="trim" type="sphere" pos="0.2 -0.3 0.026" size="0.026" material="brass"/>

    <camera name="image_left" pos="0.42 0.80 0.62" mode="targetbody" target="focus" fovy="54"/>
    <camera name="image_right" pos="0.42 -0.80 0.62" mode="targetbody" target="focus" fovy="54"/>
    <camera name="image_left_shoulder" pos="-0.05 0.55 0.70" mode="targetbody" target="focus" fovy="54"/>
    <camera name="image_opposite" pos="1.12 0.05 0.56" mode="targetbody" target="focus" fovy="54"/>

    <body name="robot" childclass="arm">
      <geom type="cylinder" fromto="0 0 0 0 0 0.08" size="0.085" material="steel"/>
      <body name="link1" pos="0 0 0.08" gravcomp="1">
        <joint name="joint1" axis="0 0 1"/>
        <geom type="cylinder" fromto="0 0 0 0 0 0.2" size="0.06"/>
        <body name="link2" pos="0 0 0.22" gravcomp="1">
          <joint name="joint2" axis="0 1 0"/>
          <geom type="cylinder" fromto="0 -0.07 0 0 0.07 0" size="0.062" material="hub"/>
          <geom class="trim" fromto="0 -0.074 0 0 0.074 0" size="0.036"/>
          <geom type="cylinder" fromto="0 0 0 0 0 0.18" size="0.05"/>
          <body name="link3" pos="0 0 0.18" gravcomp="1">
            <joint name="joint3" axis="0 0 1"/>
            <geom type="cylinder" fromto="0 0 0 0 0 0.18" size="0.044" material="steel"/>
            <body name="link4" pos="0 0 0.18" gravcomp="1">
              <joint name="joint4" axis="0 1 0"/>
              <geom type="cylinder" fromto="0 -0.056 0 0 0.056 0" size="0.052" material="hub"/>
              <geom class="trim" fromto="0 -0.06 0 0 0.06 0" size="0.03"/>
              <geom type="cylinder" fromto="0 0 0 0 0 0.18" size="0.04"/>
              <body name="link5" pos="0 0 0.18" gravcomp="1">
                <joint name="joint5" axis="0 0 1"/>
                <geom type="cylinder" fromto="0 0 0 0 0 0.18" size="0.034" material="steel"/>
                <body name="link6" pos="0 0 0.18" gravcomp="1">
                  <joint name="joint6" axis="0 1 0"/>
                  <geom type="cylinder" fromto="0 -0.044 0 0 0.044 0" size="0.04" material="hub"/>
                  <geom class="trim" fromto="0 -0.048 0 0 0.048 0" size="0.022"/>
                  <geom type="cylinder" fromto="0 0 0 0 0 0.08" size="0.03" material="chrome"/>
                  <body name="hand" pos="0 0 0.08" gravcomp="1">
                    <joint name="joint7" axis="0 0 1"/>
                    <geom name="palm" type="box" pos="0 0 0.02" size="0.022 0.06 0.02"
                          contype="2" conaffinity="1"/>
                    <site name="tool" pos="0 0 0.105" group="4"/>
                    <camera name="wrist_image" pos="-0.085 0 0.005" xyaxes="0 -1 0 -0.87 0 0.5" fovy="70"/>
                    <body name="finger_left" pos="0 0 0.04" childclass="finger" gravcomp="1">
                      <joint name="finger_joint1" axis="0 1 0"/>
                      <geom pos="0 0.006 0.039" size="0.011 0.006 0.039"/>
                    </body>
                    <body name="finger_right" pos="0 0 0.04" childclass="finger" gravcomp="1">
                      <joint name="finger_joint2" axis="0 -1 0"/>
                      <geom pos="0 -0.006 0.039" size="0.011 0.006 0.039"/>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <equality>
    <joint joint1="finger_joint1" joint2="finger_joint2" solref="0.006 1"/>
  </equality>

  <actuator>
    <position class="arm" joint="joint1"/>
    <position class="arm" joint="joint2"/>
    <position class="arm" joint="joint3"/>
    <position class="arm" joint="joint4"/>
    <position class="arm" joint="joint5"/>
    <position class="arm" joint="joint6"/>
    <position class="arm" joint="joint7"/>
    <position class="finger" joint="finger_joint1"/>
    <position class="finger" joint="finger_joint2"/>
  </actuator>
</mujoco>
